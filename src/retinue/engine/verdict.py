"""Settling a poll: by agreement, by vote, by a judge or by the user. Dissent is kept."""

from typing import Any

from retinue.core.task_record import TaskRecord
from retinue.core.text import one_line
from retinue.engine.session import Session


def settle(session: Session, task: TaskRecord) -> None:
    """End the task if no model is needed for that, or ask the user. A judge does the rest."""
    camps = _camps(task)
    if not camps:
        session.finish(task, "skipped", error="none of the agents answered")
    elif len(camps) == 1:
        finish_poll(session, task, _position(camps[0][0]), "agreement")
    elif task.unheard:
        said = task.unheard.text.strip()
        picks = {str(n): camp for n, camp in enumerate(camps, 1)} | {
            _key(_position(c[0])): c for c in camps
        }
        finish_poll(
            session, task, _position(picks[_key(said)][0]) if _key(said) in picks else said, "user"
        )
    elif task.created.settle == "vote" and len(camps[0]) > len(camps[1]):
        finish_poll(session, task, _position(camps[0][0]), "vote")
    elif task.created.settle != "judge" and not task.open_questions:
        options = "".join(
            f"\n{n}. {_position(camp[0])} ({', '.join(vote.agent for vote in camp)})"
            for n, camp in enumerate(camps, 1)
        )
        trouble = "The vote is tied" if task.created.settle == "vote" else "The agents disagree"
        session.ask(task, f"{trouble} on: {one_line(task.brief, 500)}{options}\nWhich is right?")


def finish_poll(session: Session, task: TaskRecord, answer: str, by: str) -> None:
    votes = [vote for camp in _camps(task) for vote in camp]
    dissent = [vote for vote in votes if _key(_position(vote)) != _key(_first_line(answer))]
    data: dict[str, Any] = {
        "answer": answer,
        "by": by,
        "votes": {vote.id: _position(vote) for vote in votes},
        "dissent": {vote.id: vote.result for vote in dissent},
    }
    lines = [f"- {vote.agent}: {one_line(vote.result or '', 500)}" for vote in dissent]
    result = "\n".join([answer, f"\nSettled by {by}. Dissent:", *lines]) if dissent else answer
    session.finish(task, "done", result=result, data=data)


def _camps(task: TaskRecord) -> list[list[TaskRecord]]:
    """The answers, grouped by what they say, largest group first."""
    camps: dict[str, list[TaskRecord]] = {}
    for vote in task.needs:
        if vote.status == "done":
            camps.setdefault(_key(_position(vote)), []).append(vote)
    return sorted(camps.values(), key=len, reverse=True)


def _position(vote: TaskRecord) -> str:
    return vote.result or "" if vote.data is not None else _first_line(vote.result or "")


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()


def _key(position: str) -> str:
    return " ".join(position.casefold().split()).lstrip("*_`\"' ").rstrip(".!*_`\"' ")
