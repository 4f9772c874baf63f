"""Many runs at once: the latest, their figures, and the questions that wait in them."""

from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, replace

from retinue.core.run import RunSummary
from retinue.core.threads import in_thread
from retinue.core.views import as_summary
from retinue.engine.inputs import checked_id
from retinue.server.backend import Backend
from retinue.server.errors import NotFound
from retinue.server.folds import PAGE_EVENTS, Standing
from retinue.server.reading import Reading
from retinue.server.viewing import questions_for
from retinue.storage.store import RunFilter, Unreadable
from retinue.tracing.figures import RunFigures
from retinue.tracing.questions import ShownQuestion
from retinue.tracing.stats import Stats
from retinue.tracing.timeline import Timeline

_MOST_FIGURES_KEPT = 5_000


@dataclass
class WaitingRun:
    id: str
    thread: str
    user: str | None
    owner: str | None
    request: str
    started: float
    questions: list[ShownQuestion]
    """The open ones that you may answer."""


class Listings:
    def __init__(self, backend: Backend, reading: Reading) -> None:
        self._backend, self._reading = backend, reading
        self._figures = OrderedDict[tuple[str, float, float], RunFigures]()

    async def latest(self, caller: str | None, wanted: RunFilter) -> list[RunSummary]:
        """The caller's own runs, and others' that wait for an approval which it may give."""
        backend, wanted = self._backend, _checked(wanted, caller)
        waiting = await backend.queue.waiting(wanted)
        found = {summary.id: summary for summary in await backend.store.runs(wanted)}
        for job in waiting:
            with suppress(NotFound, Unreadable):
                now = await self._reading.standing(caller, job.run)
                summary = as_summary(now.record) if now.record else _bare_summary(now, job.due)
                found[job.run] = summary.model_copy(update={"status": now.run.status})
        visible = RunFilter(
            wanted.thread, since=wanted.since, before=wanted.before, user=wanted.user
        )
        for other in backend.approvers.others_of(caller):
            for summary in await self._asking(other, "approval", visible):
                with suppress(NotFound, Unreadable):
                    if (now := await self._reading.shown_to(caller, summary.id)).run.questions:
                        found[summary.id] = _bare_summary(now, summary.started)
        # An approver's filter is held against no more than that approver may see.
        listed = filter(replace(wanted, owner=None).matches, found.values())
        return sorted(listed, key=lambda run: run.started)[-(wanted.last or 0) :]

    async def inbox(self, caller: str | None, last: int) -> list[WaitingRun]:
        """The latest runs in which something waits for the caller, newest first."""
        approvers = self._backend.approvers
        sources = [(caller, "question")] + [
            (owner, "approval")
            for owner in (caller, *approvers.others_of(caller))
            if approvers.may_approve(caller, owner)
        ]
        asking = {
            run.id: run
            for owner, kind in sources
            for run in await self._asking(owner, kind, RunFilter())
        }
        inbox: list[WaitingRun] = []
        for summary in sorted(asking.values(), key=lambda run: -run.started):
            with suppress(NotFound, Unreadable):
                now = await self._reading.shared(summary.id)
                own = [each for each in questions_for(caller, now, approvers) if each.can_answer]
                about = now.run.model_dump(include={"id", "thread", "user", "request"})
                if own:
                    inbox.append(
                        WaitingRun(**about, owner=now.owner, started=summary.started, questions=own)
                    )
            if len(inbox) == last:
                break
        return inbox

    async def stats(self, owner: str | None, wanted: RunFilter) -> Stats:
        figures = []
        for summary in await self._backend.store.runs(_checked(wanted, owner)):
            with suppress(NotFound, Unreadable):
                figures.append(await self._figures_of(summary))
        return await in_thread(Stats, figures)

    async def _asking(self, owner: str | None, kind: str, among: RunFilter) -> list[RunSummary]:
        """The owner's runs in which a question of this kind may be open."""
        wanted = replace(among, owner=owner or "", waits_for=kind)
        # In this order, a run that comes to rest meanwhile is not missed.
        return [
            summary
            for status in ("running", "needs_input")
            for summary in await self._backend.store.runs(replace(wanted, status=status))
        ]

    async def _figures_of(self, summary: RunSummary) -> RunFigures:
        """Those of a run that rests are kept, since a console asks for them again and again."""
        key = summary.id, summary.started, summary.updated
        if not (figures := self._figures.pop(key, None)):
            figures = await self._measure(summary)
        if summary.status != "running":
            self._figures[key] = figures
            if len(self._figures) > _MOST_FIGURES_KEPT:
                self._figures.popitem(last=False)
        return figures

    async def _measure(self, summary: RunSummary) -> RunFigures:
        journal = await self._backend.store.load(summary.id, most=PAGE_EVENTS)
        if 0 < len(journal) < PAGE_EVENTS:
            return RunFigures(Timeline(journal))
        async with self._reading.held_still(summary.id) as now:
            if not now.timeline:
                raise NotFound(summary.id)
            return await in_thread(RunFigures, now.timeline)


def _checked(wanted: RunFilter, owner: str | None) -> RunFilter:
    thread = None if wanted.thread is None else checked_id(wanted.thread, "thread")
    user = wanted.user and checked_id(wanted.user, "user")
    return replace(wanted, thread=thread, user=user, owner=owner or "")


def _bare_summary(now: Standing, started: float) -> RunSummary:
    about = now.run.model_dump(include={"id", "thread", "user", "status", "request"})
    return RunSummary(**about, owner=now.owner, started=started)
