"""An agent with everything that it names looked up: tools, approvals, models and reach."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from retinue.core.agent import Agent
from retinue.core.balance import Candidate
from retinue.core.errors import ConfigError, choices
from retinue.models.connection import Connection
from retinue.toolkit.tool import Tool, Toolset

Reach = Mapping[str, str]
"""Names of agents and pools, with their descriptions."""

ApprovalRule = Callable[[dict[str, Any]], bool]

LISTED_ACTIONS = ("add_agent", "talk", "publish", "consult")
"""The engine's tools that an agent has only if it lists them."""

OTHER_ACTIONS = (
    "handoff",
    "delegate",
    "ask_user",
    "find_agents",
    "read_result",
    "read_context",
    "write_context",
)


class Workload(Candidate):
    """How busy an agent is, across runs."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent.concurrency, agent.rate)
        self.name = agent.name
        self.tasks: set[object] = set()

    @property
    def load(self) -> float:
        return len(self.tasks) / (self.gate.concurrency or 1)


@dataclass(frozen=True)
class Member:
    name: str
    agent: Agent
    tools: dict[str, Tool]
    toolsets: Sequence[Toolset]
    """Their tools join `tools` when the agent first needs them."""
    actions: Sequence[str]
    approvals: Mapping[str, ApprovalRule]
    delegates_to: Reach
    hands_off_to: Reach
    models: Sequence[Connection]
    workload: Workload

    @property
    def delegates(self) -> bool:
        return bool(self.delegates_to) or "add_agent" in self.actions


_COMPARISONS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}
_CONDITION = re.compile(r"\s*(\w+)\s*(>=|<=|==|!=|>|<)\s*(\S.*?)\s*")


def approval_rules(
    approve: Any, parameters: Mapping[str, Sequence[str]]
) -> dict[str, ApprovalRule]:
    """Tool name to whether a call needs approval. `parameters` has each tool's argument names."""
    rules: dict[str, ApprovalRule] = {}
    for entry in approve:
        for tool, rule in entry.items() if isinstance(entry, Mapping) else [(entry, True)]:
            name = tool if isinstance(tool, str) else getattr(tool, "name", None) or tool.__name__
            name = name.rpartition(":")[2]
            if name not in parameters:
                raise ConfigError(f"{name!r} is not one of its tools. {choices(name, parameters)}")
            rules[name] = _rule(rule, parameters[name])
    return rules


def _rule(rule: Any, parameters: Sequence[str]) -> ApprovalRule:
    if rule is True:
        return lambda _: True
    if callable(rule):
        return rule  # type: ignore[no-any-return]
    match = _CONDITION.fullmatch(str(rule))
    if not match:
        raise ConfigError(f'{rule!r} is not a rule. Write one like "amount > 1000", or a function')
    argument, sign, wanted = match.groups()
    if argument not in parameters:
        raise ConfigError(f"the tool has no argument {argument!r}. {choices(argument, parameters)}")
    compare = _COMPARISONS[sign]
    if re.fullmatch(r"-?[0-9][0-9_]*(\.[0-9]+)?", wanted):
        # NaN compares false with everything, and must not slip past the rule that way.
        return lambda given: (n := float(given[argument])) != n or compare(n, float(wanted))
    if sign not in ("==", "!="):
        raise ConfigError(f"{sign} needs a plain number such as 1000 or 2.5, not {wanted!r}")
    return lambda given: compare(str(given[argument]).strip().lower(), wanted.strip("'\"").lower())
