"""Opening a run under a host: a new one, the one that the state shows, or a fork of that."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from langgraph.runtime import get_runtime

from retinue.core import events
from retinue.core.decision import Decision
from retinue.core.errors import StoreError
from retinue.core.internals import read_state
from retinue.core.names import SUPERVISOR, new_id
from retinue.core.record import RunRecord
from retinue.core.text import as_json
from retinue.core.threads import in_thread
from retinue.core.views import as_summary
from retinue.engine.host import edits
from retinue.engine.host.attachments import attach
from retinue.engine.host.entry import EntryState
from retinue.engine.host.forks import add_calls_of, copied, forked
from retinue.engine.host.identity import hosted_identity
from retinue.engine.host.invocation import Invocation
from retinue.engine.host.place import FoundJournal, HostPosition, digest_of
from retinue.engine.host.sessions import blobs_for, claim, open_session, redactor_for
from retinue.engine.inputs import check_result_type, checked_result_type
from retinue.engine.next_request import Reply
from retinue.engine.runtime.agents import RunAgents
from retinue.engine.runtime.dependencies import check_given_again
from retinue.engine.runtime.starting import begin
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
    """Opens a hosted run. It checks every edit before it writes, so a refusal changes nothing."""

    def __init__(self, roster: Roster, invocation: Invocation, node: str) -> None:
        self._roster, self._invocation, self._keys = roster, invocation, roster.shared_keys
        self._place = HostPosition(roster.settings, roster.shared.store)
        self._entry = EntryState(self._keys, self._place, redactor_for(roster), node)
        self._state = self._entry.state
        self._unseen: list[str] = []

    async def open(self) -> None:
        state, place = self._state, self._place
        await self._entry.read_thread()
        await prepare_spans(self._roster.settings.tracing)
        found = await place.find(state["run"]) if "run" in state else None
        edits.check_position(state, len(found.journal) if found else None)
        record, entry = found and RunRecord.of(found.journal), self._entry
        if record:  # now, since a fork gives its events new times
            self._unseen = entry.unseen_approvals(record)
        if record and not entry.shows_an_end and (replies := record.replies()):
            entry.leave_out(replies)
        is_new = entry.is_a_new_request(found)
        has_gone_back = bool(is_new and record and entry.has_gone_back(record))
        if found and has_gone_back:
            record = RunRecord.of(found.journal[: entry.cursor])
        if reply := is_new and record and entry.as_a_reply(record):
            entry.leave_out([entry.request or ""])
        self._invocation.request = entry.request
        if found and reply:
            await self._take_reply(found, reply, in_a_fork=has_gone_back)
        elif is_new:
            await self._begin(found)
        elif found:
            self._check_can_go_on(found.journal)
            await self._go_on(found)
        else:
            raise StoreError(
                f"The journal of run {state.get('run')} is gone. "
                "Resume with the store that it began with."
            )

    async def _take_reply(self, found: FoundJournal, reply: Reply, *, in_a_fork: bool) -> None:
        self._check_can_go_on(found.journal)
        cursor, fork_id = self._entry.cursor or 0, self._place.step_id
        going_on = await self._place.find(fork_id) if in_a_fork else found
        edited = self._entry.edited_keys(found.journal, (going_on or found).journal)
        if going_on:
            await self._resume(going_on, cursor, edited)
        else:
            await self._fork(found, fork_id, cursor, edited, None)
        session = self._invocation.session
        if reply.which:
            session.journal.add(reply.which)
        for answer in reply.answers:
            if session.record.questions[answer.question].answer is None:
                session.add_answer(answer)

    def _check_can_go_on(self, journal: Sequence[events.Event]) -> None:
        started = journal[0]
        assert isinstance(started, events.RunStarted)
        check_given_again(RunRecord(started), self._place.deps, self._roster.settings.deps)
        check_result_type(self._roster, started, self._place.configurable.get("result_type"))

    @property
    def _has_deps(self) -> bool | None:
        """Whether a resume needs deps. A parent graph's context may be only for its nodes."""
        place, members = self._place, self._roster.members.values()
        is_meant = not place.namespace or any(member.may_use_deps for member in members)
        return (place.deps is not None and not place.outer and is_meant) or None

    async def _begin(self, last: FoundJournal | None) -> None:
        """Begin the run that answers a new request. `last` is the thread's run before it."""
        place, id = self._place, self._place.step_id
        if place.outer:
            id = place.outer.run_id(
                as_json([self._roster.settings.name, *self._roster.members]), id
            )
        if found := await place.find(id):  # a host is running this step again
            return await self._resume(found, 0, {})
        shown = self._entry.shown_values(last.journal) if last and self._entry.cursor else {}
        values = self._entry.checked(shown, edits.edited_keys(self._keys, self._state, shown))
        started = events.RunStarted(
            run=id,
            thread=str(place.configurable.get("thread_id", id)),
            request=self._entry.said.request,
            turn=place.turn(self._state.get("run")),
            result_type=checked_result_type(self._roster, place.configurable.get("result_type")),
            has_deps=self._has_deps,
            wording=self._roster.settings.wording.changed() or None,
            **asdict(hosted_identity(place.configurable)),
        )
        if place.outer:
            outside = place.outer.step.view.record.started
            started.thread = outside.thread if outside.is_on_a_thread else id
            started.login, started.trial = outside.login, outside.trial
            started.wording = (outside.wording or {}) | (started.wording or {}) or None
            started.files = list(place.outer.step.workspace().files().values())
        elif last:
            started.files = list(RunRecord.of(last.journal).files.values())
        agent = edits.edited_agent(self._roster.everyone, self._state)
        return await self._start(started, values, agent, [])

    async def _go_on(self, found: FoundJournal) -> None:
        """Carry on the run that the state shows, or fork it if it has left that state behind."""
        if self._entry.cursor is None:
            return await self._resume(found, len(found.journal), {})
        cursor, place, now = self._entry.cursor, self._place, RunRecord.of(found.journal)
        shown = RunRecord.of(found.journal[:cursor])
        edits.check_read_only(self._keys, self._state, found.journal[cursor:], shown, now)
        agent = edits.edited_agent(self._roster.everyone, self._state)
        fork_id = digest_of(now.id, place.checkpoint)
        entered_before = any(step.checkpoint == place.checkpoint for step in now.steps)
        if entered_before and self._invocation.names_a_checkpoint:
            fork_id = new_id()
        elif fork := await place.find(fork_id):  # a host is running the fork's first step again
            return await self._resume(
                fork, cursor, self._entry.edited_keys(found.journal, fork.journal)
            )
        shared = self._entry.edited_keys(found.journal, found.journal)
        is_retry = entered_before and not self._invocation.names_a_checkpoint
        agent = None if is_retry and now.root.addressee == agent else agent
        end, has_moved_on = await self._entry.fork_point(found.journal, now)
        if self._entry.has_another_request(now) or (agent and _is_busy(found.journal[:end])):
            started = now.started.model_copy(
                update={"run": fork_id, "seq": 0, "request": self._entry.said.request}
            )
            values = self._entry.shown_values(found.journal) | shared
            return await self._start(started, values, self._state["agent"], [found.journal])
        if (has_moved_on and not is_retry) or (agent and _is_busy(found.journal)):
            return await self._fork(found, fork_id, end, shared, agent)
        return await self._resume(found, cursor, shared, agent)

    async def _start(
        self,
        started: events.RunStarted,
        values: Mapping[str, Any],
        agent: str | None,
        originals: list[list[events.Event]],
    ) -> None:
        """Start a run from its request. It is a fork if its turn has had other runs."""
        originals = originals + await self._place.other_branches(started)
        started.instructions = self._entry.said.instructions or None
        started.stop = self._entry.said.stop
        if blocks := self._entry.said.blocks:
            await in_thread(
                attach, blocks, started, blobs_for(self._roster, self._place.home, started)
            )
        started.forked_from = originals[0][0].run if originals else None
        await claim(self._invocation, self._place.home, started.run)
        journal = begin(Journal(self._place.home, RunRecord(started), self._entry.redactor), values)
        if originals:
            journal.add(forked(self._roster.members, originals, []))
        if agent and agent != SUPERVISOR:
            decision = Decision(agent=agent, by="fallback", reason="The state named the agent.")
            journal.add(events.Routed(decision=decision), journal.record.root)
            journal.add(events.HandedOff(to=agent), journal.record.root)
        self._serve(journal, 0, {})
        await self._place.note_run(started)

    async def _fork(
        self, original: FoundJournal, id: str, end: int, shared: dict[str, Any], agent: str | None
    ) -> None:
        assert self._entry.cursor
        kept, store = copied(original.journal[:end], id, time.time()), original.store
        record = RunRecord.of(kept)
        RunAgents(self._roster, record).check_complete()
        originals = [original.journal, *await self._place.other_branches(record.started)]
        await claim(self._invocation, store, id)
        # Listeners have heard these events once, so they go straight to the store.
        await store.append(id, kept, as_summary(record))
        journal = Journal(store, record, self._entry.redactor)
        journal.add(forked(self._roster.members, originals, kept))
        journal.add(events.RunResumed())
        self._serve(journal, self._entry.cursor, shared, agent)
        await self._place.note_run(record.started)

    async def _resume(
        self, found: FoundJournal, cursor: int, shared: dict[str, Any], agent: str | None = None
    ) -> None:
        id = found.journal[0].run
        is_shared = await claim(self._invocation, found.store, id)
        # Until it was claimed, another process could add to it.
        stored = await found.store.load(id) if is_shared else found.journal
        record = RunRecord.of(stored)
        others = await self._place.other_branches(record.started)
        RunAgents(self._roster, record).check_complete()
        journal = Journal(found.store, record, self._entry.redactor)
        if record.status != "done":
            journal.add(events.RunResumed())
        add_calls_of(others, journal, stored, self._roster.members)
        self._serve(journal, min(cursor, record.length), shared, agent)

    def _serve(
        self, journal: Journal, cursor: int, shared: dict[str, Any], agent: str | None = None
    ) -> None:
        """Give the invocation its session, and journal the edits."""
        invocation, record = self._invocation, journal.record
        open_session(invocation, self._roster, journal, self._entry.said, cursor, self._place.deps)
        # After an edit LangGraph cannot tell which of several questions a bare answer is for.
        is_new_here = all(step.checkpoint != self._place.checkpoint for step in record.steps)
        is_ambiguous = is_new_here and self._entry.cursor and len(record.open_questions()) > 1
        before = [asked.seq - 1 for id, asked in record.questions.items() if id in self._unseen]
        answerable = 0 if is_ambiguous else min(before, default=record.length)
        invocation.answerable = record.length if self._place.outer else answerable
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


def _is_busy(journal: Sequence[events.Event]) -> bool:
    """Whether the root task's agent is in the middle of something that no other could take over."""
    root = RunRecord.of(journal).root
    return bool(root.pending_calls or root.open_questions)
