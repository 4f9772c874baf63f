"""Settling a poll: by agreement, by vote, by a judge or by the user. Dissent is kept."""

from typing import Any

from retinue.core.task_record import TaskRecord
from retinue.core.text import one_line
from retinue.core.wording import Wording, fill
from retinue.engine.runtime.step import Step
from retinue.engine.steps.votes import choice_in, choice_key

VoteGroup = list[tuple[TaskRecord, str]]
"""The votes for one choice, each with its own spelling of it."""


def settle(step: Step) -> None:
    """End the task if no model is needed for that, or ask the user. A judge does the rest."""
    task = step.task
    groups, asked = _vote_groups(task), len(task.needs)
    if not groups:
        error = f"none of the agents answered: {_names(_unanswered(task))}"
        step.finish("skipped", error=error)
    elif task.unheard:
        # A resume may have brought more votes since, which number the groups anew.
        shown = step.view.record.questions[task.unheard.question].options or _choices(groups)
        finish_poll(step, _picked(task.unheard.text.strip(), shown), "user")
    elif len(groups[0]) == asked:
        finish_poll(step, _choice(groups[0]), "agreement")
    elif task.created.settle == "vote" and 2 * len(groups[0]) > asked:
        finish_poll(step, _choice(groups[0]), "vote")
    elif task.created.settle != "judge" and not task.open_questions:
        step.ask(_question(task, groups, step.view.record.wording), options=_choices(groups))


def lacks_a_choice(task: TaskRecord, answer: str) -> bool:
    """Whether the task is a poll's vote or its judge's, and this answer to it is no choice."""
    in_a_poll = task.created.settle or any(other.created.settle for other in task.dependents)
    return bool(in_a_poll) and choice_in(answer, task.brief) is None


def finish_poll(step: Step, answer: str, by: str) -> None:
    votes, unanswered = (
        [vote for group in _vote_groups(step.task) for vote in group],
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


def _question(task: TaskRecord, groups: list[VoteGroup], wording: Wording) -> str:
    if len(groups) == 1:
        trouble = wording.poll_too_few
    elif task.created.settle != "vote":
        trouble = wording.poll_disagreement
    else:
        tied = len(groups[0]) == len(groups[1])
        trouble = wording.poll_tie if tied else wording.poll_no_majority
    about = {"answered": len(groups[0]), "asked": len(task.needs)}
    lines = [fill(trouble, question=one_line(task.brief, 500), **about)]
    for n, group in enumerate(groups, 1):
        lines.append(f"{n}. {_choice(group)} ({_names([vote for vote, _ in group])})")
    if unanswered := _unanswered(task):
        lines.append(fill(wording.poll_unanswered, agents=_names(unanswered)))
    return "\n".join([*lines, wording.poll_choose])


def _vote_groups(task: TaskRecord) -> list[VoteGroup]:
    """The votes, grouped by their choice, largest group first."""
    groups: dict[str, VoteGroup] = {}
    for vote in task.needs:
        if choice := _position(vote):
            groups.setdefault(choice_key(choice), []).append((vote, choice))
    return sorted(groups.values(), key=len, reverse=True)


def _choice(group: VoteGroup) -> str:
    return group[0][1]


def _choices(groups: list[VoteGroup]) -> list[str]:
    return [_choice(group) for group in groups]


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
