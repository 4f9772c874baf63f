"""A test case, and checking it against a team before anything is paid for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from retinue.core.errors import ConfigError, InputError, Mistake, choices
from retinue.core.names import SUPERVISOR, name_key
from retinue.core.run import Run
from retinue.core.schemas import refuse_unknown
from retinue.core.validation import CommasOrMany, OneOrMany, settings
from retinue.engine.inputs import checked_context, checked_request, checked_user
from retinue.engine.wiring.roster import Roster
from retinue.engine.wiring.toolbox import OTHER_ACTIONS
from retinue.storage.gathering import gather

ANY_TOOL = "*"

Ending = Literal["done", "needs_input", "partial", "failed", "stopped"]
Text = Annotated[str, Field(pattern=r"\S")]


@settings
class Call:
    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Those that matter. The call may have others."""


def _calls(given: Any) -> list[Any]:
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",") if name.strip()]
    listed = given if isinstance(given, list | tuple) else [given]
    return [{"tool": each} if isinstance(each, str) else each for each in listed]


def _forbidden_calls(given: Any) -> list[Any]:
    flags: dict[str, Any] = {"true": ANY_TOOL, "yes": ANY_TOOL, "false": [], "no": []}
    return _calls(flags.get(str(given).strip().lower(), given))


def _lower(given: Any) -> Any:
    return given.strip().lower().replace(" ", "_") if isinstance(given, str) else given


@settings
class Case:
    """A request, or `turns` on one thread, and what must come of it."""

    request: str | None = None
    _: KW_ONLY
    turns: Annotated[tuple["Case", ...], OneOrMany] = ()
    name: str | None = None
    note: str | None = None
    """For whoever reads the file."""
    user: str | None = None
    files: Annotated[tuple[Path, ...], CommasOrMany] = ()
    context: Mapping[str, Any] = field(default_factory=dict)
    answers: Annotated[tuple[Any, ...], OneOrMany] = ()
    agent: str | None = None
    calls: Annotated[tuple[Call, ...], BeforeValidator(_calls)] = ()
    no_calls: Annotated[tuple[Call, ...], BeforeValidator(_forbidden_calls)] = ()
    contains: Annotated[tuple[Text, ...], OneOrMany] = ()
    status: Annotated[Ending | None, BeforeValidator(_lower)] = None
    judge: Annotated[tuple[Text, ...], OneOrMany] = ()
    check: Annotated[tuple[Callable[[Run], Any], ...], OneOrMany] = ()

    def __post_init__(self) -> None:
        if (self.request is None) == (not self.turns):
            raise ConfigError("a case needs either a request or turns")
        for place, turn in enumerate(self.turns):
            if turn.turns or turn.user:
                raise ConfigError(
                    "a turn cannot have turns or a user of its own", at=("turns", place)
                )

    @property
    def requests(self) -> list[str]:
        return [turn.request or "" for turn in self.turns or [self]]


def check_against(case: Case, roster: Roster, *at: str | int) -> None:
    """Raises `ConfigError` for what could never run, and for a name that could never match."""
    for place, turn in enumerate(case.turns):
        check_against(turn, roster, "turns", place)
    with _about(*at, "request"):
        checked_request(case.request if case.request is not None else "its turns have one")
    with _about(*at, "user"):
        checked_user(case.user)
    with _about(*at, "files"):
        gather(case.files)
    with _about(*at, "context"):
        checked_context(roster.shared_keys, case.context, roster.redactor())
    with _about(*at, "agent"):
        names = [*roster.everyone, SUPERVISOR]
        if case.agent and name_key(case.agent) not in map(name_key, names):
            raise InputError(f"There is no agent {case.agent!r}. {choices(case.agent, names)}")
    for key in ("calls", "no_calls"):
        for place, call in enumerate(getattr(case, key)):
            with _about(*at, key, place):
                _check_call(call, list(roster.members.values()))


def _check_call(call: Call, members: Sequence[Any]) -> None:
    """A misspelled name under `no_calls` would make a check that cannot fail."""
    if call.tool == ANY_TOOL or any(member.toolset or member.is_external for member in members):
        return  # their tools are not known before they run
    tools = [m.tools[call.tool] for m in members if call.tool in m.tools]
    names = {name: None for m in members for name in (*m.tools, *m.actions, *OTHER_ACTIONS)}
    if call.tool not in names:
        raise InputError(f"No agent has a tool {call.tool!r}. {choices(call.tool, names)}")
    if tools and all(tool.parameters == tools[0].parameters for tool in tools):
        refuse_unknown(tools[0].parameters, dict(call.arguments))


@contextmanager
def _about(*at: str | int) -> Iterator[None]:
    try:
        yield
    except (InputError, Mistake) as error:
        key = next(each for each in reversed(at) if isinstance(each, str))
        raise ConfigError(f"{key}: {error}", at=at) from None
