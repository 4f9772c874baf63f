"""Turning what an agent lists under `approve` into the rules for each of its tools."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from retinue.core.approval_rules import Condition
from retinue.core.errors import ConfigError
from retinue.engine.wiring.toolbox import AgentTools

ApprovalRule = Callable[[dict[str, Any], dict[str, Any]], bool]
"""Given a call's validated arguments and their JSON Schema, whether a person must approve it."""


def approval_rules(approve: Any, agent_tools: AgentTools) -> dict[str, Sequence[ApprovalRule]]:
    """The rules by tool name. One that does not suit its tool's parameters is refused."""
    rules: dict[str, Sequence[ApprovalRule]] = {}
    for entry in approve:
        for tool, given in entry.items() if isinstance(entry, Mapping) else [(entry, True)]:
            written = getattr(tool, "name", None) or getattr(tool, "__name__", str(tool))
            is_known = any(written in each.names for each in agent_tools.tools.values())
            name = written if is_known else re.split("[:/]", written)[-1]
            parameters = agent_tools.parameters_of(name)
            listed = given if given and isinstance(given, list | tuple) else [given]
            rules[name] = [*rules.get(name, ()), *(_rule(each, parameters) for each in listed)]
    return rules


def _rule(given: Any, parameters: dict[str, Any] | None) -> ApprovalRule:
    if callable(given):
        _check_function(given)
        return lambda arguments, _: bool(given(copy.deepcopy(arguments)))
    if str(given).strip().lower() in ("true", "yes"):
        return lambda *_: True
    condition = Condition.parse(str(given))
    if parameters is not None:
        condition.check(parameters)
    return condition.holds


def _check_function(rule: Callable[..., Any]) -> None:
    advice = "A rule's function is a plain one that takes a dict of the call's arguments"
    if inspect.iscoroutinefunction(rule):
        raise ConfigError(f"{rule.__name__} is async. {advice}")
    try:
        inspect.signature(rule).bind({})
    except TypeError as error:
        raise ConfigError(f"{error}. {advice}") from None
    except ValueError:
        return  # a built-in function may not tell its signature
