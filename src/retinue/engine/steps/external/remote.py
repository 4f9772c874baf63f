"""A specialist that is a remote A2A agent. One turn is one task of that agent's."""

import asyncio
import time
from contextlib import suppress

from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import TERMINAL_TASK_STATES

from retinue.core.errors import Mistake
from retinue.core.events import GraphReplied, ModelReplied, RemoteTaskSeen
from retinue.core.outcome import CANCELLED, incomplete_note
from retinue.core.services import RemoteAgent
from retinue.core.text import one_line
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.steps.answer_type import result_type_of
from retinue.engine.steps.external import messages
from retinue.engine.steps.external.link import (
    AT_REST,
    NotTaken,
    RemoteClient,
    RemoteError,
    UnknownTask,
    Unreachable,
)
from retinue.engine.steps.external.remote_usage import RemoteUsage
from retinue.engine.steps.prompt import build_prompt
from retinue.engine.steps.replies import passed, show_whole
from retinue.engine.steps.user_code import UserCode
from retinue.storage.postgres.errors import RunOver
from retinue.storage.postgres.shared_journal import SharedJournal

MAX_FILES = 100

_LONGEST_ID = 1_000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_CANCEL_SECONDS = 3
_FAILURES = {
    a2a.TASK_STATE_FAILED: "failed",
    a2a.TASK_STATE_REJECTED: "rejected the task",
    a2a.TASK_STATE_CANCELED: "cancelled the task",
    a2a.TASK_STATE_AUTH_REQUIRED: "wants credentials that its a2a headers do not give",
}

Reply = a2a.Task | a2a.Message


async def take_remote_turn(step: Step, remote: RemoteAgent) -> None:
    patient = step.view.orchestration.retry_policy != "none"
    try:
        async with step.member.workload.gate, RemoteClient(remote, patient=patient) as link:
            await _RemoteTurn(step, link).take()
    except RemoteError as error:
        cause = one_line(step.journal.redactor.text(str(error)), 1_000)
        raise TaskEnded("failed", f"the remote agent {cause}") from None


async def cancel_remote_task(remote: RemoteAgent, id: str) -> None:
    with suppress(RemoteError, TimeoutError):
        async with asyncio.timeout(_CANCEL_SECONDS), RemoteClient(remote, patient=False) as link:
            await link.cancel(id)


class _RemoteTurn:
    def __init__(self, step: Step, link: RemoteClient) -> None:
        self._step, self._task, self._link = step, step.task, link
        self._started = time.monotonic()
        self._opening: asyncio.Task[Reply] | None = None
        self._open_id = step.task.remote.id if step.task.remote else None
        """The remote task that a cancel must reach."""
        self._objection = ""
        """Why the agent did not take the answers."""

    async def take(self) -> None:
        step = self._step
        usage = RemoteUsage(step.budget, step.add, build_prompt(step.view, step.task))
        try:
            async with usage, step.clock():
                reply = await self._until_it_rests(await self._rejoin() or await self._begin())
                usage.reply = reply
            await self._record(reply)
        except Unreachable:
            raise  # a resume finds the remote task where it is
        except (RemoteError, TaskEnded):
            await self._cancel()
            raise
        except asyncio.CancelledError:
            if _ends_for_good(self._step):
                await self._cancel()
            raise
        finally:
            if self._opening:
                self._opening.cancel()
                await asyncio.gather(self._opening, return_exceptions=True)

    async def _rejoin(self) -> Reply | None:
        """Return the remote task, or None if there is none or it failed an earlier attempt."""
        if not (seen := self._task.remote):
            return None
        trying_again = seen.attempt < self._task.attempt
        try:
            remote = await self._link.get(seen.id)
        except UnknownTask:
            if trying_again:
                return None
            raise
        if trying_again and remote.status.state in _FAILURES:
            return None
        if messages.still_asks(remote.status, seen):
            await self._step.journal.commit()
            try:
                return await self._link.send(messages.answers(self._step.view, self._task, seen))
            except NotTaken as error:
                self._objection = f"The remote agent {error} "
        return remote

    async def _begin(self) -> Reply:
        await self._step.journal.commit()
        await self._link.connect()
        # Shielded, since a cancel needs the id that the reply will bring.
        self._opening = asyncio.create_task(self._open())
        reply = await asyncio.shield(self._opening)
        if isinstance(reply, a2a.Task):
            self._note(reply)
            await self._step.journal.commit()
        return reply

    async def _open(self) -> Reply:
        opening = messages.opening(self._step.view, self._task, self._step.journal.redactor)
        reply = await self._link.send(opening)
        self._open_id = reply.id if isinstance(reply, a2a.Task) else None
        return reply

    async def _until_it_rests(self, reply: Reply) -> Reply:
        pause, seen = _FIRST_PAUSE, self._task.remote
        while seen and not self._objection and isinstance(reply, a2a.Task):
            if reply.status.state in AT_REST and not messages.still_asks(reply.status, seen):
                break
            await asyncio.gather(asyncio.sleep(pause), self._link.watch(seen.id, self._report))
            reply, pause = await self._link.get(seen.id), min(pause * 1.3, _LONGEST_PAUSE)
        return reply

    def _report(self, status: a2a.TaskStatus) -> None:
        """Pass on the agent's progress, unless the task is guarded, since no guard has seen it."""
        if (text := messages.text_of(status.message.parts)) and not UserCode(self._step).is_guarded:
            self._step.report(text)

    async def _record(self, reply: Reply) -> None:
        step, task = self._step, self._task
        if isinstance(reply, a2a.Task) and reply.status.state in TERMINAL_TASK_STATES:
            self._open_id = None
        missing = messages.missing_from(reply)
        if (
            isinstance(reply, a2a.Task)
            and not missing
            and (failure := _FAILURES.get(reply.status.state))
        ):
            why = messages.text_of(reply.status.message.parts) or "it gave no reason"
            raise RemoteError(f"{failure}: {why}")
        if isinstance(reply, a2a.Task) and reply.status.state == a2a.TASK_STATE_INPUT_REQUIRED:
            questions = messages.questions_in(reply.status, step.view.record.wording)
            for question in questions:
                question.text = self._objection + question.text
            async with step.journal.exclusive():
                ids = {step.ask(**q.model_dump(exclude={"id"})): q.id for q in questions}
                return self._note(reply, ids)
        parts, typed = messages.result_of(reply), result_type_of(step.view, task) is not None
        text, notes = messages.text_of(parts, typed=typed), await self._keep_files(parts)
        text = text.removesuffix(incomplete_note(missing)) if missing else text
        text = text if typed else "\n\n".join(filter(None, [text, *notes]))
        text = await passed(code := UserCode(step), text)
        id, seconds = show_whole(code, ModelReplied(text=text)), time.monotonic() - self._started
        return step.add(GraphReplied(id=id, text=text, missing=missing, seconds=seconds))

    async def _keep_files(self, parts: list[a2a.Part]) -> list[str]:
        """Write a reply's files to the workspace, and say what became of each."""
        workspace, notes = self._step.workspace(), []
        files = [part for part in parts if part.HasField("raw")]
        for place, part in enumerate(files[:MAX_FILES], 1):
            try:
                file = await workspace.write(part.filename or f"file-{place}", part.raw)
                notes.append(f"(Wrote {file.path}.)")
            except Mistake as refusal:
                notes.append(f"(A file was not kept: {refusal})")
        if files[MAX_FILES:]:
            notes.append(f"(Only the first {MAX_FILES} of its {len(files):,} files were kept.)")
        return notes

    def _note(self, remote: a2a.Task, questions: dict[str, str] | None = None) -> None:
        if not remote.id or len(remote.id + remote.context_id) > _LONGEST_ID:
            raise RemoteError("gave its task no usable id")
        seen = RemoteTaskSeen(id=remote.id, context=remote.context_id, attempt=self._task.attempt)
        if questions:
            seen.questions, seen.mark = questions, messages.mark_of(remote.status)
            seen.seconds = time.monotonic() - self._started
        self._step.add(seen)

    async def _cancel(self) -> None:
        """Cancel the remote task, if that is quick. A further cancel does not stop this."""

        async def cancel() -> None:
            with suppress(RemoteError, TimeoutError):
                async with asyncio.timeout(_CANCEL_SECONDS):
                    if self._opening:
                        await self._opening
                    if self._open_id:
                        await self._link.cancel(self._open_id)

        cancelling = asyncio.create_task(cancel())
        try:
            await asyncio.shield(cancelling)
        except asyncio.CancelledError:
            await asyncio.wait([cancelling])
            raise


def _ends_for_good(step: Step) -> bool:
    """Whether the task is being stopped. If only this process is, another rejoins the task."""
    is_cancelled = step.task.ended or step.view.record.halted == CANCELLED
    if is_cancelled or step.scheduler.is_past_deadline():
        return True
    if isinstance(step.journal, SharedJournal):
        return isinstance(step.journal.failure, RunOver)
    return not step.scheduler.suspended and not step.journal.failure
