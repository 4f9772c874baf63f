"""A plan is subtasks and what each needs. Models and Python programs make the same kind."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import KW_ONLY, replace
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    StringConstraints,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from retinue.core.errors import ConfigError, choices
from retinue.core.limits import MAX_PLAN_SUBTASKS, MAX_REQUEST_CHARS
from retinue.core.names import SUPERVISOR
from retinue.core.result_types import as_result_type
from retinue.core.validation import OneOrMany, settings

Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Brief = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_REQUEST_CHARS)
]

HOW_TO_REDO = (
    "A new subtask that redoes one that did not finish should name its id under `replaces`."
)
"""Ends the outcome of a plan in which a subtask failed, stopped or was skipped."""


def command_in(item: object) -> str | None:
    """The command, if that item of a checklist is one."""
    return item[2:].strip() if isinstance(item, str) and item.startswith("$ ") else None


def _checklist_item(given: Any, as_a_text: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(given, Mapping) and given.keys() == {"command"}:
        given = f"$ {given['command']}"
    return given if callable(given) else as_a_text(given)


if TYPE_CHECKING:
    ChecklistItem = str | Callable[..., Any] | Mapping[str, str]
else:
    ChecklistItem = Annotated[Brief, WrapValidator(_checklist_item)]


def _usable_type(kind: Any) -> Any:
    as_result_type(kind)
    return kind


@settings
class Subtask:
    id: Id
    """The subtask's name, which is unique in its plan."""
    agent: Id
    """The agent or pool that does the subtask."""
    task: Brief
    """What that agent is to do."""
    _: KW_ONLY
    needs: Annotated[Sequence[Id], OneOrMany] = ()
    """The ids of the subtasks whose results this one waits for."""
    checklist: Annotated[Sequence[ChecklistItem], OneOrMany, Field(max_length=50)] = ()
    """What must be true before the subtask counts as done: texts, "$ commands" and functions."""
    replaces: Annotated[Sequence[Id], OneOrMany] = ()
    """The ids of earlier subtasks that did not finish, and whose work it does instead."""
    for_each: Annotated[str, StringConstraints(min_length=1, max_length=500)] | None = None
    """A table in the workspace, or the id of a subtask whose result is a list. The task is then
    done for each row, with `{column}` or `{item}` filled in."""
    result_type: Annotated[Any, AfterValidator(_usable_type)] = None
    """The type that the subtask's result must have."""
    settle: Literal["vote", "ask", "judge"] | None = None
    """How the subtask picks among the answers of its needs; see `Plan.poll`."""


Step = Subtask | tuple[str, str]


@settings
class Plan:
    """Any graph of subtasks. Each starts as soon as its own needs are done."""

    subtasks: Annotated[Sequence[Subtask], Field(min_length=1, max_length=MAX_PLAN_SUBTASKS)]
    """The subtasks, in any order, since each names those that it needs."""

    def __post_init__(self) -> None:
        ids = Counter(subtask.id for subtask in self.subtasks)
        if repeated := [id for id, uses in ids.items() if uses > 1]:
            raise ValueError(f"the id {repeated[0]!r} is repeated. Give each subtask its own")
        if any(subtask.for_each in ids for subtask in self.subtasks):
            object.__setattr__(self, "subtasks", [_needing_its_list(s, ids) for s in self.subtasks])
        for subtask in self.subtasks:
            for need in subtask.needs:
                if need not in ids:
                    raise ValueError(
                        f"{subtask.id!r} needs {need!r}, which is not in this plan. "
                        + choices(need, ids)
                    )
        chain_lengths({subtask.id: subtask.needs for subtask in self.subtasks})

    @classmethod
    def sequence(cls, *steps: Step) -> Self:
        """Make a plan in which each of the `steps` gets the result of the one before.

        A step is a `Subtask` or `(agent, task)`.
        """
        subtasks = _as_subtasks(steps)
        return cls(subtasks[:1] + list(map(_after, subtasks[1:], subtasks)))

    @classmethod
    def parallel(cls, *steps: Step, synthesis: Step | None = None) -> Self:
        """Make a plan that runs all `steps` at once, and then `synthesis` on their results."""
        if synthesis is None:
            return cls(_as_subtasks(steps))
        *subtasks, last = _as_subtasks([*steps, synthesis])
        return cls([*subtasks, _after(last, *subtasks)])

    @classmethod
    def poll(cls, question: str, agents: Sequence[str], *, settle: str = "vote") -> Self:
        """Make a plan that puts one `question` to several `agents`.

        `settle` says what ends a disagreement: "vote", "ask" (the user), or a judge agent's name.
        """
        if isinstance(agents, str) or len(agents) < 2:
            raise ConfigError("a poll needs a list of two or more agents")
        form = "Put your answer alone on the first line, and any reasons below it."
        votes = _as_subtasks([(agent, f"{question}\n\n{form}") for agent in agents])
        if settle in ("vote", "ask"):
            how: Literal["vote", "ask"] = "vote" if settle == "vote" else "ask"
            verdict = Subtask("verdict", SUPERVISOR, question, settle=how)
        else:
            brief = f"Judge between the answers to: {question}\n\n{form}"
            verdict = Subtask("verdict", settle, brief, settle="judge")
        return cls([*votes, _after(verdict, *votes)])


def _needing_its_list(subtask: Subtask, ids: Container[str]) -> Subtask:
    source = subtask.for_each
    is_implied = source and source in ids and source not in subtask.needs
    return replace(subtask, needs=[*subtask.needs, source or ""]) if is_implied else subtask


def _after(subtask: Subtask, *earlier: Subtask) -> Subtask:
    return replace(subtask, needs=[*subtask.needs, *(other.id for other in earlier)])


def _as_subtasks(steps: Sequence[Step]) -> list[Subtask]:
    uses: Counter[str] = Counter()
    subtasks = []
    for step in steps:
        if not isinstance(step, Subtask):
            agent, task = step
            uses[agent] += 1
            step = Subtask(agent if uses[agent] == 1 else f"{agent}-{uses[agent]}", agent, task)
        subtasks.append(step)
    return subtasks


def chain_lengths(needs: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Map each id to the length of the longest chain of subtasks that starts with it."""
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = " -> ".join(error.args[1][:20])
        raise ValueError(f"the needs form a cycle: {cycle}. Remove one of them") from None
    lengths = dict.fromkeys(order, 1)
    for id in reversed(order):
        for need in needs[id]:
            lengths[need] = max(lengths[need], lengths[id] + 1)
    return lengths
