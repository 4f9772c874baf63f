"""Whether what happened is what a case expects. Each miss says both."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from pydantic_core import to_jsonable_python

from retinue.cases.case import ANY_TOOL, Call, Case
from retinue.core import events
from retinue.core.names import name_key
from retinue.core.run import Run
from retinue.core.text import as_json, one_line, some_of
from retinue.core.threads import in_thread
from retinue.engine.wiring.roster import Roster
from retinue.engine.wiring.toolbox import OTHER_ACTIONS

_QUOTED = 300


@dataclass(frozen=True)
class Made:
    """A call that was made. One that was refused, or that waits for approval, was not."""

    names: set[str]
    tool: str
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        return _written(self.tool, self.arguments)


def calls_made(journal: Sequence[events.Event], roster: Roster) -> list[Made]:
    """A tool counts once it has started, and one of Retinue's own once it has been taken."""
    asked: dict[tuple[str | None, str | None], events.ToolCall] = {}
    made = []
    for event in journal:
        match event:
            case (events.ModelReplied() as reply) | events.TurnTaken(reply=reply):
                asked |= {(event.task, call.id): call for call in reply.calls}
            case events.ToolStarted():
                asked.pop((event.task, event.call), None)
                made.append(_with_defaults(event, roster))
            case events.GraphCalledTool():
                made.append(Made({event.tool}, event.tool, event.arguments))
            case events.QuestionAsked() if event.question.kind == "approval":
                continue
            case events.ToolFinished() if event.fault:
                continue
            case events.ToolFinished() | events.QuestionAsked() | events.TaskCreated():
                task = event.parent if isinstance(event, events.TaskCreated) else event.task
                if call := asked.pop((task, event.call), None):
                    made.append(Made({call.name}, call.name, call.arguments))
    return made


def _with_defaults(started: events.ToolStarted, roster: Roster) -> Made:
    own = roster.members.get(started.agent or "")
    for member in [own] if own else roster.members.values():  # a created agent has its creator's
        if tool := member.tools.get(started.tool):
            with suppress(Exception):  # the tool then got an error, and still counts as called
                valid = to_jsonable_python(tool.validate(started.arguments), fallback=str)
                return Made(tool.names, started.tool, valid)
    return Made({started.tool}, started.tool, started.arguments)


def misses(case: Case, run: Run, made: Sequence[Made], roster: Roster) -> Iterator[str]:
    said = run.answer or "\n".join(question.text for question in run.questions)
    holder = run.tasks[0].agent
    member = roster.members.get(holder)
    names = [holder, (member and member.agent.pool) or holder]
    if case.agent and name_key(case.agent) not in map(name_key, names):
        yield f"Expected {case.agent} to answer, but the request ended with {holder}."
    for call in case.calls:
        if not any(_is(call, each) for each in made):
            near = [each for each in made if call.tool in each.names] or made
            happened = (
                f"the calls were {some_of([*map(str, near)], 8)}" if near else "none was made"
            )
            yield f"Expected the call {_written(call.tool, call.arguments)}, but {happened}."
    for call in case.no_calls:
        if found := [str(each) for each in made if _is(call, each)]:
            tool = "any tool" if call.tool == ANY_TOOL else _written(call.tool, call.arguments)
            yield f"Expected no call of {tool}, but there was {some_of(found, 8)}."
    for text in case.contains:
        if _folded(text) not in _folded(said):
            happened = f"it is {one_line(said, _QUOTED)!r}" if said else "there is none"
            yield f"Expected the answer to contain {text!r}, but {happened}."


def wrong_ending(expected: str, run: Run) -> str | None:
    if run.status == expected:
        return None
    if run.questions:
        asks = f"{run.questions[0].agent} asks {one_line(run.questions[0].text, _QUOTED)!r}"
        return f"Expected the status {expected}, but {asks}, and the case has no answer left."
    why = one_line(run.reason or f"Its answer is {run.answer!r}", _QUOTED).rstrip(".")
    return f"Expected the status {expected}, but it is {run.status}. {why}."


async def failed_check(check: Callable[[Run], Any], run: Run) -> str | None:
    name = getattr(getattr(check, "func", check), "__name__", type(check).__name__)
    try:
        result = await in_thread(check, run)
        result = await result if inspect.isawaitable(result) else result
        # A function that only asserts returns None. From a lambda, None is a search that failed.
        if result or (result is None and name != "<lambda>"):
            return None
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "Failed":  # pytest.fail
            raise
        return f"The check {name} raised {type(error).__name__}: {one_line(str(error), _QUOTED)}"
    return f"The check {name} returned {result!r} for {one_line(run.answer or '', _QUOTED)!r}."


def _is(expected: Call, made: Made) -> bool:
    if expected.tool == ANY_TOOL:
        return made.tool not in OTHER_ACTIONS
    return expected.tool in made.names and _fits(expected.arguments, made.arguments)


_SPELLINGS = {True: ("true", "yes", "on", "1"), False: ("false", "no", "off", "0")}


def _fits(expected: Any, given: Any) -> bool:
    """An object may have more keys. A file cannot always tell the number 42 from the text."""
    if isinstance(expected, Mapping):
        return isinstance(given, Mapping) and all(
            key in given and _fits(value, given[key]) for key, value in expected.items()
        )
    if isinstance(expected, list | tuple):
        return (
            isinstance(given, list)
            and len(given) == len(expected)
            and all(map(_fits, expected, given))
        )
    if isinstance(given, bool):
        return _folded(str(expected)) in _SPELLINGS[given]
    if not (isinstance(expected, str) and isinstance(given, str)):
        with suppress(InvalidOperation):
            return Decimal(str(expected)) == Decimal(str(given))
    return _folded(str(to_jsonable_python(expected, fallback=str))) == _folded(str(given))


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _written(tool: str, arguments: Mapping[str, Any]) -> str:
    shown = to_jsonable_python(arguments, fallback=str)
    return f"{tool}({one_line(as_json(shown)[1:-1], 200)})" if arguments else tool
