"""What a run's jobs mean, given where its journal stands. Nothing here does I/O."""

from collections.abc import Mapping, Sequence
from typing import Any

from retinue.core.errors import InputError
from retinue.core.events import QuestionAnswered
from retinue.core.limits import Limits
from retinue.core.record import RunRecord
from retinue.core.run import Run
from retinue.storage.service.queue import Job

RESUMABLE = ("failed", "stopped", "cancelled")


def pending_answers(record: RunRecord, jobs: Sequence[Job]) -> dict[str, Any]:
    """The answers to questions that are still open. The first answer to a question counts."""
    if record.status not in ("running", "needs_input"):
        return {}
    given = {id: answer for job in reversed(jobs) for id, answer in job.answers.items()}
    return {asked.id: given[asked.id] for asked in record.open_questions() if asked.id in given}


def resumes(record: RunRecord, job: Job) -> bool:
    return job.resume_at == record.length


def with_jobs(run: Run, record: RunRecord, jobs: Sequence[Job]) -> Run:
    """The run as its owner should see it: what was accepted counts before it is carried out."""
    answered = pending_answers(record, jobs)
    if not answered and not any(resumes(record, job) for job in jobs):
        return run
    questions = [question for question in run.questions if question.id not in answered]
    status = "running" if run.status == "running" else "queued"
    return run.model_copy(update={"status": status, "questions": questions, "reason": None})


def as_given(answer: QuestionAnswered) -> Any:
    """A checked answer, in the form that `resume` takes."""
    if answer.approved is None:
        return answer.text
    decision = "yes" if answer.approved else "no"
    return {"decision": decision, "arguments": answer.arguments, "reason": answer.text}


def check_within(limits: Mapping[str, Any], team: Limits) -> None:
    for name, value in limits.items():
        most = getattr(team, name)
        if most is not None and (value is None or value > most):
            raise InputError(
                f"The team's limit on {name} is {most:,}, and a request can only lower it."
            )
