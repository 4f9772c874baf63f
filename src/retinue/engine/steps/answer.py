"""Deciding whether a reply in plain text ends the task."""

from typing import Any, Literal

from retinue.core.errors import ConfigError
from retinue.core.events import CheckFailed, Notice
from retinue.core.names import SUPERVISOR
from retinue.core.task_record import TaskRecord, Turn
from retinue.core.text import one_line, some_of
from retinue.engine.actions.messages import deliver_messages
from retinue.engine.prompts import digest
from retinue.engine.prompts.cutting import Item, listed
from retinue.engine.prompts.room import room_of
from retinue.engine.runtime import monitor
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.step import Step
from retinue.engine.steps.answer_type import result_type_of
from retinue.engine.steps.checklist import unmet_items
from retinue.engine.steps.checks import failed_checks
from retinue.engine.steps.citing import unread_citations
from retinue.engine.steps.user_code import UserCode
from retinue.engine.steps.verdict import finish_poll, lacks_a_choice

FAILED_CHECKS = "failed_checks"
"""The key of the stand-in that gives an answer's failed checks in a replay."""


async def weigh_answer(step: Step, turn: Turn) -> None:
    """Finish the task, or tell its agent why the answer will not do."""
    task = step.task
    text = turn.reply.text
    if turn.reply.flaw == "refusal":
        if len(task.transcript) <= task.fresh_from:  # the task is being tried again
            return step.tell("correction", "Please try again.")
        raise TaskEnded(
            "failed", f"the model refused: {one_line(text, 500) or 'it gave no reason'}"
        )
    if monitor.says_nothing(turn):
        return _ask_again(step, "cut off" if turn.reply.flaw else "empty")
    if monitor.reports_unfinished(task, text):
        if len(task.transcript) <= task.fresh_from:
            return step.tell("warning", monitor.CARRY_ON)
        raise TaskEnded("stopped", monitor.out_of_turns(step.view.limits.turns), text)
    async with step.journal.exclusive():
        if task.unreported:
            return _report_subtasks(step)
        if task.outdated:
            return step.tell("outcomes", _what_changed(task))
    data: Any = None
    if result_type := result_type_of(step.view, task):
        try:
            text, data = result_type.read(text)
        except ValueError as error:
            return _send_back(step, "result", str(error), "Reply with the mended JSON alone.")
    elif lacks_a_choice(task, text):
        problem = f"its first line is no choice: {one_line(text.strip().splitlines()[0], 200)}"
        advice = 'Make the first line "Answer: " and your choice. Put any reasons below it.'
        return _send_back(step, "result", problem, advice)
    if unread := await _decided_by_code(step, "citations", text):
        problem = f"it cites what this run has not read: {some_of(unread)}"
        advice = "Read that first or leave it out, and cite each source as the tool showed it."
        return _send_back(step, "citations", problem, advice)
    if unmet := await _decided_by_code(step, "checklist", text) or await unmet_items(step, text):
        problem = "checklist not met:\n" + "\n".join(f"- {item}" for item in unmet)
        return _send_back(step, "checklist", problem, "Do what is missing, then answer.")
    async with step.journal.exclusive():
        # A message that came while the model was answering may change the answer.
        if task.inbox and task.turns_left(step.view.limits.turns) > 0:
            return deliver_messages(step)
        if task.created.settle:
            return finish_poll(step, text, f"the judge, {task.agent}")
        return step.finish("done", result=text, data=data)


async def _decided_by_code(
    step: Step, kind: Literal["checklist", "citations"], answer: str
) -> list[str]:
    task = step.task
    if recorded := step.view.roster.stand_ins.get(FAILED_CHECKS):
        return list(recorded(task, kind))
    if kind == "citations":
        problems = await unread_citations(step, answer)
    elif not (task.created.checklist or task.created.checks):
        return []
    else:
        try:
            problems = await failed_checks(UserCode(step), answer)
        except ConfigError as error:
            raise TaskEnded("failed", f"its checklist cannot be checked: {error}") from None
    if problems:
        step.add(CheckFailed(kind=kind, turn=task.turns, problems=problems))
    return problems


def _ask_again(step: Step, flaw: str) -> None:
    routing = (
        step.task.agent == SUPERVISOR and not step.task.subtasks
    )  # then the monitor falls back
    if monitor.streak(step.task, monitor.says_nothing) > monitor.CORRECTIONS and not routing:
        raise TaskEnded("failed", f"the model's reply was {flaw}, {monitor.CORRECTIONS + 1} times")
    advice = "Give a shorter one." if flaw == "cut off" else "Answer, or call a tool."
    step.tell("correction", f"Your reply was {flaw}. {advice}")


def _report_subtasks(step: Step) -> None:
    task = step.task
    if all(subtask.ended for subtask in task.unreported):
        room = room_of(step.view, task)
        added = [Item(f"[{t.id}] ", " ".join(t.brief.split())) for t in task.unreported]
        briefs = "\n".join(listed(added, room.several // 4, room.result, "task"))
        outcomes = digest.outcomes(task.unreported, task.id, room, room.several * 2 // 3)
        retried = any(subtask.created.call for subtask in task.unreported)
        news = "These tasks were tried again" if retried else "Meanwhile the user added these tasks"
        step.tell("outcomes", f"{news}:\n{briefs}\n\n{outcomes}\n\nAnswer again, taking them in.")


def _what_changed(task: TaskRecord) -> str:
    if task.missing:
        advice = "Do only what is missing, then give the whole answer."
        return f"Your answer was incomplete. {task.missing}\n{advice}"
    return "The results that you need, shown above, are now more complete. Answer again."


def _send_back(step: Step, kind: Notice, problem: str, advice: str) -> None:
    if step.task.was_told(kind, step.task.fresh_from) >= monitor.CORRECTIONS:
        raise TaskEnded("failed", problem)
    step.tell(kind, f"Your answer was not accepted: {problem}\n{advice}")
