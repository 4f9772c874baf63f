"""What a run's jobs mean, given where its journal stands. Nothing here does I/O."""

from collections.abc import Iterable, Sequence

from retinue.core.errors import Conflict
from retinue.core.events import QuestionAnswered
from retinue.core.record import RunRecord
from retinue.core.run import Run, Usage
from retinue.engine.user_answers import read_answer
from retinue.storage.service.queue import Job


def pending_answers(record: RunRecord, jobs: Sequence[Job]) -> dict[str, QuestionAnswered]:
    """The answers to questions that are still open. The first answer to a question counts."""
    if record.status not in ("running", "needs_input"):
        return {}
    first = {id: job for job in reversed(jobs) for id in job.answers}
    answers = (
        read_answer(asked, job.answers[asked.id], job.by, record.wording)
        for asked in record.open_questions()
        if (job := first.get(asked.id))
    )
    return {
        each.question: each.model_copy(
            update={
                "queued": True,
                "stop": first[each.question].stops.get(each.question),
                "request_id": first[each.question].request_id,
            }
        )
        for each in answers
    }


def check_unanswered(record: RunRecord, jobs: Sequence[Job], ids: Iterable[str]) -> None:
    """Raise `Conflict` unless these questions still wait for an answer."""
    answered = pending_answers(record, jobs)
    waits = record.status in ("running", "needs_input")
    waiting = {q.id for q in record.open_questions() if waits} - answered.keys()
    for id in ids:
        if asked := record.questions.get(id):
            if answer := asked.answer or answered.get(id):
                raise Conflict(f"{answer.by or 'Someone'} has answered {id} already.")
            if waiting and id not in waiting:
                raise Conflict(f"The task that asked {id} has ended.")
    if not waiting:
        raise Conflict(f"Run {record.id} is {record.status}, and has no open question.")


def check_resumable(record: RunRecord, jobs: Sequence[Job], seen: int) -> None:
    """Raise `Conflict` if another request has resumed the run since the attempt `seen`."""
    is_taken_up = record.status == "running" and bool(jobs)
    if is_taken_up or any(resumes(record, job) for job in jobs) or record.attempt != seen:
        raise Conflict(f"Run {record.id} is queued or at work already. Wait for it to rest.")


def resumes(record: RunRecord, job: Job) -> bool:
    return job.resume_at is not None and job.resume_at >= record.turned_at


def with_jobs(run: Run, record: RunRecord, jobs: Sequence[Job]) -> Run:
    """The run as its owner should see it: what was accepted counts before it is carried out."""
    answered = pending_answers(record, jobs)
    if not answered and not any(resumes(record, job) for job in jobs):
        return run
    questions = [question for question in run.questions if question.id not in answered]
    status = "running" if run.status == "running" else "queued"
    return run.model_copy(update={"status": status, "questions": questions, "reason": None})


def for_approver(run: Run) -> Run:
    """What an approver sees of another owner's run: its open approvals, and what they are for."""
    approvals = [question for question in run.questions if question.kind == "approval"]
    return Run(
        id=run.id,
        thread=run.thread if approvals else "",
        user=run.user if approvals else None,
        request=run.request if approvals else "",
        status=run.status,
        questions=approvals,
        answer=None,
        data=None,
        reason=None,
        route=None,
        tasks=[],
        usage=Usage(),
        context={},
        files=[],
    )
