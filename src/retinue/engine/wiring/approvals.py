"""Which calls a person must approve."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from retinue.core.errors import ConfigError, choices
from retinue.engine.wiring.toolbox import Kit

ApprovalRule = Callable[[dict[str, Any]], bool]

_COMPARISONS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}
_CONDITION = re.compile(r"\s*(\w+)\s*(>=|<=|==|!=|>|<)\s*(\S.*?)\s*")


def approval_rules(approve: Any, kit: Kit) -> dict[str, ApprovalRule]:
    """Tool name to whether a call with those arguments needs approval."""
    rules: dict[str, ApprovalRule] = {}
    for entry in approve:
        for tool, rule in entry.items() if isinstance(entry, Mapping) else [(entry, True)]:
            written = getattr(tool, "name", None) or getattr(tool, "__name__", str(tool))
            name = re.split("[:/]", written)[-1]
            rules[name] = _rule(rule, kit.arguments_of(name))
    return rules


def _rule(rule: Any, parameters: Sequence[str] | None) -> ApprovalRule:
    if str(rule).lower() in ("true", "yes"):
        return lambda _: True
    if callable(rule):
        return rule  # type: ignore[no-any-return]
    match = _CONDITION.fullmatch(str(rule))
    if not match:
        raise ConfigError(f'{rule!r} is not a rule. Write one like "amount > 1000", or a function')
    argument, sign, wanted = match.groups()
    if parameters is not None and argument not in parameters:
        raise ConfigError(f"the tool has no argument {argument!r}. {choices(argument, parameters)}")
    compare = _COMPARISONS[sign]
    if re.fullmatch(r"-?[0-9][0-9_]*(\.[0-9]+)?", wanted):
        # NaN compares false with everything, and must not slip past the rule that way.
        return lambda given: (n := float(given[argument])) != n or compare(n, float(wanted))
    if sign not in ("==", "!="):
        raise ConfigError(f"{sign} needs a plain number such as 1000 or 2.5, not {wanted!r}")
    return lambda given: compare(str(given[argument]).strip().lower(), wanted.strip("'\"").lower())
