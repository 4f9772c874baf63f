"""The methods with which a team reads and steers its runs. Those that start one are in `team`."""

from collections.abc import AsyncGenerator, Callable, Iterator
from pathlib import Path
from typing import Any, cast

from retinue.core.events import AnyEvent, Event
from retinue.core.identity import Forgotten
from retinue.core.plan import Subtask
from retinue.core.record import ROOT, RunRecord
from retinue.core.run import Run
from retinue.core.threads import iterate, wait_for
from retinue.engine.replay.recording import Difference
from retinue.engine.replay.rerun import replay
from retinue.engine.runs.forgetting import forget
from retinue.engine.runs.runner import Runner
from retinue.engine.runs.steering import Steering
from retinue.storage.attachments import find_file
from retinue.storage.patch import patch_of
from retinue.storage.saving import save
from retinue.storage.store import RunFilter
from retinue.storage.stored_runs import follow, load_journal, load_journals, recorded_run
from retinue.team_options import FilePath
from retinue.tracing.stats import Stats
from retinue.tracing.trace import Trace


class TeamRuns:
    _runner: Runner

    def get(self, run_id: str) -> Run:
        """Return the run `run_id` as it stands, also while it is at work."""
        return wait_for(self.aget(run_id))

    async def aget(self, run_id: str) -> Run:
        """The same as `get`, on the caller's event loop."""
        return await self._runner.get(run_id)

    def runs(
        self,
        *,
        thread: str | None = None,
        status: str | None = None,
        user: str | None = None,
        owner: str | None = None,
        last: int | None = 100,
    ) -> list[Run]:
        """Return the `last` so many runs in the team's store, oldest first. None means all.

        `thread`, `status`, `user` and `owner` each keep only the runs that have that value.
        """
        wanted = RunFilter(thread, status, last=last, owner=owner, user=user)
        journals = iterate(load_journals(self._runner.store, wanted))
        return [self._runner.view(RunRecord.of(journal)) for journal in journals]

    def forget(self, user: str, *, owner: str | None = None) -> Forgotten:
        """Remove the runs, files, memories, learned examples and schedules of `user`.

        Returns what went. Runs that are at work are cancelled first. Where several of a server's
        tokens have a user of that name, `owner` must say which; else it raises `InputError`.
        """
        return wait_for(self.aforget(user, owner=owner))

    async def aforget(self, user: str, *, owner: str | None = None) -> Forgotten:
        """The same as `forget`, on the caller's event loop."""
        return await forget(self._runner, user, owner)

    def delete(self, *run_ids: str) -> list[str]:
        """Delete the runs `run_ids`, unless they are at work. Returns the ids that went."""
        return wait_for(self._runner.store.delete(run_ids))

    def events(self, run_id: str) -> list[AnyEvent]:
        """Return the journal of the run `run_id`."""
        return cast(list[AnyEvent], wait_for(load_journal(self._runner.store, run_id)))

    def trace(self, run_id: str) -> Trace:
        """Return what the run `run_id` did. `print` it, or save its `html()`."""
        return Trace(self.events(run_id), self._runner.store.blobs)

    def stats(self, *run_ids: str, user: str | None = None, owner: str | None = None) -> Stats:
        """Return metrics and findings over the runs `run_ids`.

        With none, it takes the latest thousand, or those of one `user` or `owner`.
        """
        latest = load_journals(self._runner.store, RunFilter(last=1000, user=user, owner=owner))
        journals = map(self.events, run_ids) if run_ids else iterate(latest)
        return Stats.of(journals)

    def replay(self, run_id: str) -> Difference | None:
        """Rerun the run `run_id` from its recording, calling no model or tool.

        Returns the first difference, or None if there is none.
        """
        run = wait_for(recorded_run(self._runner.store, run_id))
        return wait_for(replay(self._runner.roster, run))

    def read_file(self, run_id: str, path: str, version: int | None = None) -> bytes:
        """Return the file at `path` in the workspace of the run `run_id`.

        `version` picks an earlier version than the latest.
        """
        file = find_file(self.events(run_id), path, version)
        return self._runner.store.blobs.path(file.digest).read_bytes()

    def diff(self, run_id: str) -> str:
        """Return what the run `run_id` changed in its files, as a patch for `git apply`."""
        return patch_of(self.events(run_id), self._runner.store.blobs)

    def save_files(self, run_id: str, folder: FilePath) -> list[Path]:
        """Apply the changes of the run `run_id` to `folder`, and return the paths that it wrote.

        It deletes what the run deleted. It raises `InputError`, and changes nothing, if a file
        would go that the run was not given as it is now.
        """
        return save(self.events(run_id), self._runner.store.blobs, Path(folder).expanduser())

    def follow(self, run_id: str, *, after: int = 0) -> Iterator[AnyEvent]:
        """Yield the events of the run `run_id`, in whichever process it works, until it rests.

        `after` is how many to skip. Leaving early does not cancel the run.
        """
        return iterate(self.afollow(run_id, after=after))

    def afollow(self, run_id: str, *, after: int = 0) -> AsyncGenerator[AnyEvent, None]:
        """The same as `follow`, on the caller's event loop."""
        return cast(AsyncGenerator[AnyEvent, None], follow(self._runner.store, run_id, after))

    def send(self, run_id: str, text: str, *, task: str | None = None) -> Run:
        """Send `text` to the run `run_id`, which is at work or paused, and return the run.

        Each of its tasks reads it on its next turn, or only the one whose id is `task`.
        """
        steering = Steering(self._runner, run_id)
        self._deliver(steering, wait_for(steering.message(text, task)))
        return self._as_it_stands(run_id)

    async def asend(self, run_id: str, text: str, *, task: str | None = None) -> Run:
        """The same as `send`, on the caller's event loop."""
        steering = Steering(self._runner, run_id)
        await steering.deliver(await steering.message(text, task))
        return await self.aget(run_id)

    def cancel(self, run_id: str, *, task: str | None = None) -> Run:
        """Stop the run `run_id`, or only its subtask `task` and those under that.

        A cancelled run can be resumed. A paused run that waited only for that subtask goes on.
        """
        live = self._runner.live.get(run_id)
        if not (live and live.is_on_this_loop()):
            return wait_for(self.acancel(run_id, task=task))
        if task is None or task == ROOT:  # waiting here would keep it from ending
            live.cancel()
        else:
            live.take(Steering(self._runner, run_id).cancellation(task))
        return self._as_it_stands(run_id)

    async def acancel(self, run_id: str, *, task: str | None = None) -> Run:
        """The same as `cancel`, on the caller's event loop."""
        if task is None or task == ROOT:
            return await self._runner.cancel(run_id)
        record = await Steering(self._runner, run_id).cancel_task(task)
        return await self._runner.carry_on_if_unblocked(record)

    def add_task(self, run_id: str, subtask: Subtask) -> str:
        """Add `subtask` to the run `run_id`, which is at work or paused, and return the task's id.

        It may be for an agent that the run has created. The run's answer will take its result in.
        """
        steering = Steering(self._runner, run_id)
        return self._deliver(steering, wait_for(steering.addition(subtask))).task or ""

    async def aadd_task(self, run_id: str, subtask: Subtask) -> str:
        """The same as `add_task`, on the caller's event loop."""
        steering = Steering(self._runner, run_id)
        return (await steering.deliver(await steering.addition(subtask))).task or ""

    def subscribe(self, topic: str, callback: Callable[[Any], object]) -> Callable[[], None]:
        """Call `callback` with each message event on `topic`, without holding up the run.

        Returns a function that unsubscribes.
        """
        return self._runner.roster.shared.subscriptions.add(topic, callback)

    def publish(self, run_id: str, topic: str, message: Any) -> None:
        """Send `message` to the subscribers of `topic` in the run `run_id`, at work or paused."""
        steering = Steering(self._runner, run_id)
        self._deliver(steering, wait_for(steering.publication(topic, message)))

    def _deliver(self, steering: Steering, signal: Event) -> Event:
        if (live := self._runner.live.get(steering.run_id)) and live.is_on_this_loop():
            return live.take(signal)
        return wait_for(steering.deliver(signal))

    def _as_it_stands(self, run_id: str) -> Run:
        """On the run's own loop, the store cannot yet have what was just added."""
        if (live := self._runner.live.get(run_id)) and live.is_on_this_loop():
            return self._runner.view(live.session.record)
        return self.get(run_id)
