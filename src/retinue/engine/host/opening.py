"""Opening a run under a host: a new one, the one that the state shows, or a fork of that."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from langgraph.runtime import get_runtime

from retinue.core import events
from retinue.core.decision import Decision
from retinue.core.errors import InputError, StoreError
from retinue.core.names import SUPERVISOR, new_id
from retinue.core.record import RunRecord
from retinue.core.text import as_json
from retinue.core.views import as_summary
from retinue.engine.host import edits
from retinue.engine.host.conversation import Said, read_messages
from retinue.engine.host.forks import after_fan_out, copied, forked
from retinue.engine.host.identity import check_hosted_thread, hosted_identity
from retinue.engine.host.internals import read_state
from retinue.engine.host.invocation import Invocation
from retinue.engine.host.place import Found, Place, digest_of
from retinue.engine.host.sessions import claim, open_session, redactor_for
from retinue.engine.inputs import checked_context
from retinue.engine.runtime.agents import RunAgents
from retinue.engine.runtime.starting import begin
from retinue.engine.state import TeamState
from retinue.engine.wiring.roster import Roster
from retinue.storage.journal import Journal
from retinue.tracing.opentelemetry import prepare_spans


async def enter_node(roster: Roster, node: str) -> Invocation:
    """Open the run if this is the invocation's first node, and journal each new checkpoint."""
    invocation = Invocation.current()
    if not invocation.hosted:
        return invocation
    step = get_runtime().execution_info
    assert step
    async with invocation.opening:
        if not invocation.is_open:
            await _Opening(roster, invocation, node).open()
        elif invocation.checkpoint not in (None, step.checkpoint_id):
            invocation.checkpoint = step.checkpoint_id
            invocation.shown = cursor = read_state(["cursor"]).get("cursor", 0)
            invocation.session.journal.add(
                events.StepBegan(checkpoint=step.checkpoint_id, cursor=cursor)
            )
    return invocation


class _Opening:
    """Nothing is written until every edit has been checked, so a refusal leaves the run whole."""

    _said: Said

    def __init__(self, roster: Roster, invocation: Invocation, node: str) -> None:
        self._roster, self._invocation, self._node = roster, invocation, node
        self._place, self._keys = Place(roster.shared.store), roster.shared_keys
        self._redactor = redactor_for(roster)
        self._state = read_state([*TeamState.__annotations__, *self._keys.channels])
        self._cursor: int | None = self._state.get("cursor")
        """None in a checkpoint from a release that kept none."""

    async def open(self) -> None:
        state, place, messages = self._state, self._place, self._state["messages"]
        if place.namespace:
            refused = await check_hosted_thread(
                place.checkpointer, place.configurable, messages, resuming="run" in state
            )
            messages = [message for message in messages if message.id not in refused]
        self._said = read_messages(messages)
        self._invocation.request = [each.id for each in messages if each.type == "human"][-1]
        await prepare_spans(self._roster.settings.tracing)
        found = await place.find(state["run"]) if "run" in state else None
        edits.check_position(state, len(found.journal) if found else None)
        if self._is_a_new_request(found):
            await self._begin(found)
        elif found:
            await self._go_on(found)
        else:
            raise StoreError(
                f"The journal of run {state.get('run')} is gone. "
                "Resume with the store that it began with."
            )

    def _is_a_new_request(self, found: Found | None) -> bool:
        if self._node != SUPERVISOR:
            return False
        if due := self._state.get("due"):
            return bool(due["step"] == "end" or due.get("request") != self._invocation.request)
        record = RunRecord.of(found.journal) if found else None
        return not record or record.root.ended or self._has_another_request(record)

    async def _begin(self, last: Found | None) -> None:
        """Begin the run that answers a new request. `last` is the thread's run before it."""
        place, id = self._place, self._place.step_id
        if place.outer:
            id = place.outer.run_id(
                as_json([self._roster.settings.name, *self._roster.members]), id
            )
        if found := await place.find(id):  # a host is running this step again
            return await self._resume(found, 0, {})
        shown = self._shown_values(last.journal) if last and self._cursor else {}
        values = self._checked(shown, edits.edited_keys(self._keys, self._state, shown))
        started = events.RunStarted(
            run=id,
            thread=str(place.configurable.get("thread_id", id)),
            request=self._said.request,
            turn=place.turn(self._state.get("run")),
            **asdict(hosted_identity(place.configurable)),
        )
        if place.outer:
            outside = place.outer.step.view.record.started
            started.thread = outside.thread if outside.is_on_a_thread else id
            started.login, started.trial = outside.login, outside.trial
            started.files = list(place.outer.step.workspace().files().values())
        elif last:
            started.files = list(RunRecord.of(last.journal).files.values())
        agent = edits.edited_agent(self._roster.everyone, self._state)
        return await self._start(started, values, agent, [])

    async def _go_on(self, found: Found) -> None:
        """Carry on the run that the state shows, or fork it if it has left that state behind."""
        if self._cursor is None:
            return await self._resume(found, len(found.journal), {})
        cursor, place, now = self._cursor, self._place, RunRecord.of(found.journal)
        shown = RunRecord.of(found.journal[:cursor])
        edits.check_read_only(self._keys, self._state, shown, now)
        agent = edits.edited_agent(self._roster.everyone, self._state)
        fork_id = digest_of(now.id, place.checkpoint)
        entered_before = any(step.checkpoint == place.checkpoint for step in now.steps)
        if entered_before and self._invocation.names_a_checkpoint:
            fork_id = new_id()
        elif fork := await place.find(fork_id):  # a host is running the fork's first step again
            return await self._resume(fork, cursor, self._edited_keys(found.journal, fork.journal))
        shared = self._edited_keys(found.journal, found.journal)
        is_retry = entered_before and not self._invocation.names_a_checkpoint
        agent = None if is_retry and now.root.addressee == agent else agent
        end, has_moved_on = await self._fork_point(found.journal, now)
        if self._has_another_request(now) or (agent and _is_busy(found.journal[:end])):
            started = now.started.model_copy(
                update={"run": fork_id, "seq": 0, "request": self._said.request}
            )
            values = self._shown_values(found.journal) | shared
            return await self._start(started, values, self._state["agent"], [found.journal])
        if (has_moved_on and not is_retry) or (agent and _is_busy(found.journal)):
            return await self._fork(found, fork_id, end, shared, agent)
        return await self._resume(found, cursor, shared, agent)

    async def _fork_point(
        self, journal: Sequence[events.Event], now: RunRecord
    ) -> tuple[int, bool]:
        """The last event that a fork would keep, and whether the run has gone past that step."""
        assert self._cursor
        end, due = self._cursor, self._state["due"]
        has_moved_on = any(step.cursor > end for step in now.steps) or now.is_over
        inner = await self._place.chosen_subgraph_state()
        if inner and inner.get("cursor", 0) > end:
            end = inner["cursor"]
            work = (events.ModelReplied, events.ToolFinished)
            has_moved_on |= any(
                isinstance(event, work) and event.task == inner["task"] for event in journal[end:]
            )
        elif self._node in ("join", SUPERVISOR) and due.get("ids"):
            end = after_fan_out(journal, end, due)
        return end, has_moved_on

    async def _start(
        self,
        started: events.RunStarted,
        values: Mapping[str, Any],
        agent: str | None,
        originals: list[list[events.Event]],
    ) -> None:
        """Start a run from its request. It is a fork if its turn has had other runs."""
        originals = originals + await self._place.other_branches(started)
        started.instructions = self._said.instructions or None
        started.forked_from = originals[0][0].run if originals else None
        await claim(self._invocation, self._place.home, started.run)
        journal = begin(Journal(self._place.home, RunRecord(started), self._redactor), values)
        if originals:
            journal.add(forked(self._roster.members, originals, []))
        if agent and agent != SUPERVISOR:
            decision = Decision(agent=agent, by="fallback", reason="The state named the agent.")
            journal.add(events.Routed(decision=decision), journal.record.root)
            journal.add(events.HandedOff(to=agent), journal.record.root)
        self._serve(journal, 0, {})
        await self._place.note_run(started)

    async def _fork(
        self, original: Found, id: str, end: int, shared: dict[str, Any], agent: str | None
    ) -> None:
        assert self._cursor
        kept, store = copied(original.journal[:end], id, time.time()), original.store
        record = RunRecord.of(kept)
        RunAgents(self._roster, record).check_complete()
        originals = [original.journal, *await self._place.other_branches(record.started)]
        await claim(self._invocation, store, id)
        # Listeners have heard these events once, so they go straight to the store.
        await store.append(id, kept, as_summary(record))
        journal = Journal(store, record, self._redactor)
        journal.add(forked(self._roster.members, originals, kept))
        journal.add(events.RunResumed())
        self._serve(journal, self._cursor, shared, agent)
        await self._place.note_run(record.started)

    async def _resume(
        self, found: Found, cursor: int, shared: dict[str, Any], agent: str | None = None
    ) -> None:
        id = found.journal[0].run
        is_shared = await claim(self._invocation, found.store, id)
        # Until it was claimed, another process could add to it.
        stored = await found.store.load(id) if is_shared else found.journal
        record = RunRecord.of(stored)
        others = await self._place.other_branches(record.started)
        RunAgents(self._roster, record).check_complete()
        journal = Journal(found.store, record, self._redactor)
        if record.status != "done":
            journal.add(events.RunResumed())
        if others:  # they may have made calls while this run was paused
            news = forked(self._roster.members, [stored, *others], stored)
            if news.calls != record.unused_calls():
                journal.add(news)
        self._serve(journal, min(cursor, record.length), shared, agent)

    def _serve(
        self, journal: Journal, cursor: int, shared: dict[str, Any], agent: str | None = None
    ) -> None:
        """Give the invocation its session, and journal the edits."""
        invocation, record = self._invocation, journal.record
        open_session(invocation, self._roster, journal, self._said, cursor)
        # After an edit LangGraph cannot tell which of several questions a bare answer is for.
        is_new_here = all(step.checkpoint != self._place.checkpoint for step in record.steps)
        is_ambiguous = is_new_here and self._cursor and len(record.open_questions()) > 1
        invocation.answerable = 0 if is_ambiguous and not self._place.outer else record.length
        if self._place.checkpointer:
            invocation.checkpoint, invocation.shown = self._place.checkpoint, cursor
            journal.add(
                events.StepBegan(
                    checkpoint=invocation.checkpoint, cursor=cursor, edits=shared or None
                )
            )
        for key, value in shared.items():
            # What the run has added since the cursor is added again, to the edited value.
            since = [w.value for w in record.context.get(key, ()) if w.seq > cursor and w.task]
            value = self._keys[key].value([value, *since]) if self._keys[key].reducer else value
            journal.add(events.ContextWritten(key=key, value=value, replaces=True))
        if agent and agent != record.root.addressee:
            journal.add(events.HandedOff(to=agent), record.root)

    def _edited_keys(
        self, journal: Sequence[events.Event], going_on: Sequence[events.Event]
    ) -> dict[str, Any]:
        """The checked edits of shared keys, less those that the run `going_on` has taken."""
        shown = self._shown_values(journal)
        steps = (step for step in RunRecord.of(going_on).steps if step.cursor == self._cursor)
        taken = {key: value for step in steps for key, value in (step.edits or {}).items()}
        edited = edits.edited_keys(self._keys, self._state, shown)
        if not edited and not taken:
            return {}
        values = self._checked(shown, edited)
        now = shown | taken
        return {k: v for k, v in values.items() if k in edited | taken and now.get(k, ...) != v}

    def _checked(self, shown: dict[str, Any], edited: dict[str, Any]) -> dict[str, Any]:
        known = {key: value for key, value in shown.items() if key in self._keys}
        try:
            return checked_context(self._roster, edited, self._redactor, known)
        except InputError as error:
            if any(map(self._keys.is_reduced_by_graph, edited)):
                hint = "To replace the value of a key that has a reducer, give it an Overwrite."
                raise InputError(f"{error} {hint}") from None
            raise

    def _shown_values(self, journal: Sequence[events.Event]) -> dict[str, Any]:
        return self._keys.values_in(RunRecord.of(journal[: self._cursor]))

    def _has_another_request(self, record: RunRecord) -> bool:
        return edits.is_another_request(record.started.request, self._said.request, self._redactor)


def _is_busy(journal: Sequence[events.Event]) -> bool:
    """Whether the root task's agent is in the middle of something that no other could take over."""
    root = RunRecord.of(journal).root
    return bool(root.pending_calls or root.open_questions)
