"""A run that rests, as the text that a chat shows."""

from collections.abc import Sequence

from retinue.core.guards import REFUSED_BY_A_GUARD
from retinue.core.outcome import ending_note
from retinue.core.run import Question
from retinue.core.text import clip, one_line
from retinue.core.wording import DEFAULT_WORDING, Wording, fill
from retinue.server.folds import Standing

_MOST_LISTED = 20


def wording_of(now: Standing) -> Wording:
    return now.record.wording if now.record else DEFAULT_WORDING


def run_url(server: str, id: str) -> str:
    return f"{server}/#/runs/{id}"


def answerable(questions: Sequence[Question]) -> list[Question]:
    """Those that the next message may answer. Its writer may be a model, so never an approval."""
    return [each for each in questions if each.kind == "question" and not each.explicit]


def reply_text(now: Standing, server: str | None) -> str:
    """The answer, what the run asks, or why it has neither. `server` is the console's address."""
    run, wording = now.run, wording_of(now)
    if run.status in ("failed", "cancelled") or (run.status == "stopped" and not run.answer):
        return ending_note(wording, run.status, run.reason).strip()
    if run.status == "stopped" and not was_refused(now):
        return f"{ending_note(wording, run.status, run.reason)}\n\n{run.answer}"
    if run.status != "needs_input":
        return run.answer or ""
    if now.record and now.record.asked_which:
        return now.record.asked_which.text
    asked = answerable(run.questions)
    parts = [as_one_question(asked, wording)] if asked else []
    if others := [each for each in run.questions if each not in asked]:
        parts.append(inbox_note(now, others, server))
    return "\n\n".join(parts)


def was_refused(now: Standing) -> bool:
    """Whether a guard has refused, so that its message is the run's answer."""
    error = now.record.root.error if now.record and now.run.status == "stopped" else None
    return (error or "").startswith(REFUSED_BY_A_GUARD)


def as_one_question(questions: Sequence[Question], wording: Wording) -> str:
    texts = [q.text + (f" {wording.yes_or_no}" if q.kind == "approval" else "") for q in questions]
    if len(texts) == 1:
        return texts[0]
    lines = (f"{question.id}: {text}" for question, text in zip(questions, texts, strict=True))
    return "\n".join([*lines, "", wording.answer_each])


def inbox_note(now: Standing, questions: Sequence[Question], server: str | None) -> str:
    id = now.run.id
    return fill(
        wording_of(now).in_inbox,
        questions="\n".join(f"- {clip(each.text, 1_000)}" for each in questions[:_MOST_LISTED]),
        inbox=f"{server}/#/inbox" if server else f"`retinue serve`, or `retinue resume {id}`",
        run=run_url(server, id) if server else id,
    )


def files_note(now: Standing, server: str | None) -> str:
    """Where the files are that a run has written, since a chat has no place for them."""
    run = now.run
    if not run.files or run.status == "needs_input" or was_refused(now):
        return ""
    return fill(
        wording_of(now).files_written,
        files=one_line(", ".join(file.path for file in run.files), 1_000),
        run=run_url(server, run.id) if server else f"`retinue files {run.id}`",
    )


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
