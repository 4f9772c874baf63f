"""Settling a poll: by agreement, by vote, by a judge or by the user. Dissent is kept."""

from typing import Any

from retinue.core.task_record import TaskRecord
from retinue.core.text import one_line
from retinue.core.wording import Wording, fill
from retinue.engine.runtime.step import Step
from retinue.engine.steps.votes import choice_in, choice_key

Camp = list[tuple[TaskRecord, str]]
"""The votes for one choice, each with its own spelling of it."""


def settle(step: Step) -> None:
    """End the task if no model is needed for that, or ask the user. A judge does the rest."""
    task = step.task
    camps, asked = _camps(task), len(task.needs)
    if not camps:
        error = f"none of the agents answered: {_names(_unanswered(task))}"
        step.finish("skipped", error=error)
    elif task.unheard:
        # A resume may have brought more votes since, which number the camps anew.
        shown = step.view.record.questions[task.unheard.question].options or _choices(camps)
        finish_poll(step, _picked(task.unheard.text.strip(), shown), "user")
    elif len(camps[0]) == asked:
        finish_poll(step, _choice(camps[0]), "agreement")
    elif task.created.settle == "vote" and 2 * len(camps[0]) > asked:
        finish_poll(step, _choice(camps[0]), "vote")
    elif task.created.settle != "judge" and not task.open_questions:
        step.ask(_question(task, camps, step.view.record.wording), options=_choices(camps))


def lacks_a_choice(task: TaskRecord, answer: str) -> bool:
    """Whether the task is a poll's vote or its judge's, and this answer to it is no choice."""
    in_a_poll = task.created.settle or any(other.created.settle for other in task.dependents)
    return bool(in_a_poll) and choice_in(answer, task.brief) is None


def finish_poll(step: Step, answer: str, by: str) -> None:
    votes, unanswered = (
        [vote for camp in _camps(step.task) for vote in camp],
        _unanswered(step.task),
    )
    settled = {choice_key(answer), choice_key(choice_in(answer, step.task.brief) or answer)}
    dissent = [vote for vote, choice in votes if choice_key(choice) not in settled]
    data: dict[str, Any] = {
        "answer": answer,
        "by": by,
        "votes": {vote.id: choice for vote, choice in votes},
        "dissent": {vote.id: vote.result for vote in dissent},
        "unanswered": {vote.id: vote.error or "it gave no choice" for vote in unanswered},
    }
    lines, wording = [answer], step.view.record.wording
    if dissent or unanswered:
        heading = f" {wording.poll_dissent}" if dissent else ""
        lines.append(f"\n{fill(wording.poll_settled, by=by)}{heading}")
        lines += [f"- {vote.agent}: {one_line(vote.result or '', 500)}" for vote in dissent]
    if unanswered:
        lines.append(fill(wording.poll_unanswered, agents=_names(unanswered)))
    step.finish("done", result="\n".join(lines), data=data)


def _question(task: TaskRecord, camps: list[Camp], wording: Wording) -> str:
    if len(camps) == 1:
        trouble = wording.poll_too_few
    elif task.created.settle != "vote":
        trouble = wording.poll_disagreement
    else:
        tied = len(camps[0]) == len(camps[1])
        trouble = wording.poll_tie if tied else wording.poll_no_majority
    about = {"answered": len(camps[0]), "asked": len(task.needs)}
    lines = [fill(trouble, question=one_line(task.brief, 500), **about)]
    for n, camp in enumerate(camps, 1):
        lines.append(f"{n}. {_choice(camp)} ({_names([vote for vote, _ in camp])})")
    if unanswered := _unanswered(task):
        lines.append(fill(wording.poll_unanswered, agents=_names(unanswered)))
    return "\n".join([*lines, wording.poll_choose])


def _camps(task: TaskRecord) -> list[Camp]:
    """The votes, grouped by their choice, largest group first."""
    camps: dict[str, Camp] = {}
    for vote in task.needs:
        if choice := _position(vote):
            camps.setdefault(choice_key(choice), []).append((vote, choice))
    return sorted(camps.values(), key=len, reverse=True)


def _choice(camp: Camp) -> str:
    return camp[0][1]


def _choices(camps: list[Camp]) -> list[str]:
    return [_choice(camp) for camp in camps]


def _picked(said: str, shown: list[str]) -> str:
    """The choice that the user named or numbered, or else their own words."""
    picks = {str(n): choice for n, choice in enumerate(shown, 1)}
    picks |= {choice_key(choice): choice for choice in shown}
    return picks.get(choice_key(said), said)


def _unanswered(task: TaskRecord) -> list[TaskRecord]:
    return [vote for vote in task.needs if not _position(vote)]


def _position(vote: TaskRecord) -> str | None:
    if vote.status != "done":
        return None
    return vote.result if vote.data is not None else choice_in(vote.result or "", vote.brief)


def _names(votes: list[TaskRecord]) -> str:
    return ", ".join(vote.agent for vote in votes)
