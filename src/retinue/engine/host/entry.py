"""The state at which a host has entered the team graph, and how it stands to a journal."""

from collections.abc import Iterable, Sequence
from typing import Any

from retinue.core import events
from retinue.core.errors import InputError
from retinue.core.internals import read_state, request_time
from retinue.core.names import SUPERVISOR
from retinue.core.order import Order
from retinue.core.record import RunRecord
from retinue.core.secrets import Redactor
from retinue.engine.host import edits
from retinue.engine.host.conversation import (
    ThreadInput,
    has_attachments,
    read_messages,
    with_which_ids,
)
from retinue.engine.host.forks import after_fan_out
from retinue.engine.host.identity import check_hosted_thread, hosted_identity
from retinue.engine.host.place import FoundJournal, HostPosition
from retinue.engine.inputs import checked_context
from retinue.engine.next_request import Reply, reply_to
from retinue.engine.state import TeamState
from retinue.engine.wiring.shared_keys import SharedKeys


class EntryState:
    said: ThreadInput
    request: str | None
    """The id of the user's last message."""

    def __init__(
        self, keys: SharedKeys, place: HostPosition, redactor: Redactor, node: str
    ) -> None:
        self._keys, self._node = keys, node
        self.place, self.redactor = place, redactor
        self.state = read_state([*TeamState.__annotations__, *self._keys.channels])
        self.cursor: int | None = self.state.get("cursor")
        """The last event that the state shows. A new thread, or an older release's, has none."""

    async def read_thread(self) -> None:
        """Read the messages, less those of a stranger that a parent graph has kept."""
        place, messages = self.place, self.state["messages"]
        if place.namespace:
            refused = await check_hosted_thread(
                place.checkpointer, place.configurable, messages, resuming="run" in self.state
            )
            messages = [message for message in messages if message.id not in refused]
        self._messages = messages
        self.leave_out(())

    def leave_out(self, replies: Iterable[str]) -> None:
        """Read the thread without these messages, which the run has taken as answers."""
        ids = with_which_ids(replies)
        messages = self._messages = [each for each in self._messages if each.id not in ids]
        self.said = read_messages(messages)
        self.request = [message.id for message in messages if message.type == "human"][-1]

    @property
    def shows_an_end(self) -> bool:
        return bool((self.state.get("due") or {}).get("step") == "end")

    def as_a_reply(self, record: RunRecord) -> Reply | None:
        """The last message as the answer to what the run waits for, if it is one."""
        due, waits = self.state.get("due") or {}, record.status in ("running", "needs_input")
        if not waits or self.shows_an_end or self.cursor is None:
            return None
        messages, configurable = self._messages, self.place.configurable
        *earlier, at = [n for n, message in enumerate(messages) if message.type == "human"]
        last = messages[at]
        if not earlier or messages[earlier[-1]].id != due.get("request") or has_attachments(last):
            return None
        request = read_messages(messages[:at]).request
        if edits.is_another_request(record.started.request, request, self.redactor):
            return None  # the question is about a request that has since been edited
        shown = {question["id"] for question in self.state.get("questions", ())}
        seen = [question for question in record.open_questions() if question.id in shown]
        # After words that the application has put in, a "yes" may well be an answer to those.
        between = [each.text for each in messages[earlier[-1] : at] if each.type == "ai"]
        seen = [q for q in seen if q.kind != "approval" or not between or q.text in between[-1]]
        said, by = self.said, hosted_identity(configurable).user
        order = Order(id=last.id, thread=self.place.thread, request=said.request, stop=said.stop)
        may_approve = configurable.get("may_approve", True) is True
        unseen = self.unseen_approvals(record)
        return reply_to(record, seen, order, by, may_approve=may_approve, unseen=unseen)

    def unseen_approvals(self, record: RunRecord) -> list[str]:
        """List the open approvals that were asked while this request lay in the host's queue."""
        sent = request_time(self.place.configurable)
        approvals = (q.id for q in record.open_questions() if q.kind == "approval")
        return [id for id in approvals if record.questions[id].time > sent]

    def has_gone_back(self, record: RunRecord) -> bool:
        """Whether the host has taken the run past this state, on another branch of the thread."""
        return self.cursor is not None and any(s.cursor > self.cursor for s in record.steps)

    def is_a_new_request(self, found: FoundJournal | None) -> bool:
        if self._node != SUPERVISOR:
            return False
        if due := self.state.get("due"):
            return bool(self.shows_an_end or due.get("request") != self.request)
        record = RunRecord.of(found.journal) if found else None
        return not record or record.root.ended or self.has_another_request(record)

    def has_another_request(self, record: RunRecord) -> bool:
        return edits.is_another_request(record.started.request, self.said.request, self.redactor)

    def shown_values(self, journal: Sequence[events.Event]) -> dict[str, Any]:
        """The shared keys as the journal has them at the cursor."""
        return self._keys.values_in(RunRecord.of(journal[: self.cursor]))

    def edited_keys(
        self, journal: Sequence[events.Event], going_on: Sequence[events.Event]
    ) -> dict[str, Any]:
        """The checked edits of shared keys, less those that the run `going_on` has taken."""
        shown = self.shown_values(journal)
        steps = (step for step in RunRecord.of(going_on).steps if step.cursor == self.cursor)
        taken = {key: value for step in steps for key, value in (step.edits or {}).items()}
        edited = edits.edited_keys(self._keys, self.state, shown)
        if not edited and not taken:
            return {}
        values = self.checked(shown, edited)
        now = shown | taken
        return {k: v for k, v in values.items() if k in edited | taken and now.get(k, ...) != v}

    def checked(self, shown: dict[str, Any], edited: dict[str, Any]) -> dict[str, Any]:
        """Return all shared keys with the edits laid over them, or raise `InputError`."""
        known = {key: value for key, value in shown.items() if key in self._keys}
        try:
            return checked_context(self._keys, edited, self.redactor, known)
        except InputError as error:
            if any(map(self._keys.is_reduced_by_graph, edited)):
                hint = "To replace the value of a key that has a reducer, give it an Overwrite."
                raise InputError(f"{error} {hint}") from None
            raise

    async def fork_point(self, journal: Sequence[events.Event], now: RunRecord) -> tuple[int, bool]:
        """The last event that a fork would keep, and whether the run has gone past that step."""
        assert self.cursor
        end, due = self.cursor, self.state["due"]
        has_moved_on = any(step.cursor > end for step in now.steps) or now.is_over
        inner = await self.place.chosen_subgraph_state()
        if inner and inner.get("cursor", 0) > end:
            end = inner["cursor"]
            work = (events.ModelReplied, events.ToolFinished)
            has_moved_on |= any(
                isinstance(event, work) and event.task == inner["task"] for event in journal[end:]
            )
        elif self._node in ("join", SUPERVISOR) and due.get("ids"):
            end = after_fan_out(journal, end, due)
        return end, has_moved_on
