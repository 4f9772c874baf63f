"""One run as a person looks at it: its overview, its tasks' conversations, and its answers."""

from dataclasses import dataclass

from pydantic_core import to_json

from retinue.core.collector import rare_collections
from retinue.core.threads import in_thread
from retinue.server.approvers import Approvers
from retinue.server.backend import Backend
from retinue.server.errors import NotFound
from retinue.server.folds import PAGE_EVENTS, Standing
from retinue.server.jobs import for_approver, pending_answers
from retinue.server.names import id_from
from retinue.server.reading import Reading, no_such_run
from retinue.tracing.overview import overview_of
from retinue.tracing.questions import ShownQuestion, shown_question
from retinue.tracing.story import ShownEntry, shown_entries

_EVENTS_IN_A_PAGE = 10 * PAGE_EVENTS


@dataclass
class EntryPage:
    entries: list[ShownEntry]
    next: int | None
    """What to give as `after` for the next page; null on the last."""


@dataclass
class GivenAnswer:
    by: str | None
    decision: str | None
    """For an approval: yes, no or withdraw."""


class Viewing:
    def __init__(self, backend: Backend, reading: Reading) -> None:
        self._backend, self._reading = backend, reading

    async def overview(self, caller: str | None, id: str, known: str) -> tuple[str, bytes | None]:
        """A name for this version of it, and its JSON unless that name is the `known` one."""
        async with self._reading.held_still(id) as now:
            self._reading.check_may_see(caller, now)
            is_own = now.owner == caller
            questions = questions_for(caller, now, self._backend.approvers)
            run, timeline = (now.run, now.timeline) if is_own else (for_approver(now.run), None)
            state = run.status, [each.id for each in questions], is_own and now.length
            if (version := id_from(caller, *state)) == known:
                return version, None
            with rare_collections:
                content = await in_thread(lambda: to_json(overview_of(run, questions, timeline)))
            return version, content

    async def entries(self, owner: str | None, id: str, task: str | None, after: int) -> EntryPage:
        """Those of one task or of all, past the event `after`."""
        async with self._reading.held_still(id) as now:
            if now.owner != owner:
                raise no_such_run(id)
            spans = now.timeline.spans if now.timeline else {}
            if task is not None and task not in spans:
                raise NotFound(f"Run {id} has no task {task[:80]!r}.")
            numbers = range(1, now.length + 1) if task is None else spans[task].events
            due = [number for number in numbers if number > after]
        page, entries = due[:_EVENTS_IN_A_PAGE], []
        for start in range(0, len(page), PAGE_EVENTS):
            events = await self._backend.store.load_numbered(id, page[start : start + PAGE_EVENTS])
            entries += await in_thread(shown_entries, events)
        return EntryPage(entries, page[-1] if len(page) < len(due) else None)

    async def answers(self, caller: str | None, id: str) -> dict[str, GivenAnswer]:
        now = await self._reading.shared(id)
        self._reading.check_may_see(caller, now)
        if not (record := now.record):
            return {}
        queued = pending_answers(record, now.jobs)
        return {
            id: GivenAnswer(answer.by, None if answer.approved is None else answer.decision)
            for id, asked in record.questions.items()
            if (answer := asked.answer or queued.get(id))
            and (now.owner == caller or asked.question.kind == "approval")
        }


def questions_for(caller: str | None, now: Standing, approvers: Approvers) -> list[ShownQuestion]:
    """The open questions that the caller may see. An approver sees only the approvals."""
    is_own, approves = now.owner == caller, approvers.may_approve(caller, now.owner)
    return [
        shown_question(each, now.record, can_answer=approves or each.kind != "approval")
        for each in now.run.questions
        if now.record and (is_own or (approves and each.kind == "approval"))
    ]
