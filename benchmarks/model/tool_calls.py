"""Berkeley Function Calling Leaderboard cases, put to a model directly and through an agent.

Either way the model's first turn is marked: it must make the accepted calls and no others.
"""

import json
import re
import time
from functools import partial
from itertools import groupby, permutations

from langchain_core.tools import StructuredTool
from trial import Outcome

from retinue import Agent, Endpoint, Team
from retinue.core import events
from retinue.models.providers import build_model

_TYPES = {"dict": "object", "float": "number"}


def direct(data, held_back, model):
    chat = build_model(Endpoint(model))

    def ask(request, tools):
        calls = chat.bind_tools(tools).invoke(request).tool_calls
        return [(call["name"], call["args"]) for call in calls]

    return [partial(_attempt, ask, case) for case in _cases(data, held_back)]


def through_an_agent(data, held_back, model):
    """What counts is the calls that reach the tools."""

    def ask(request, tools):
        agent = Agent("assistant", "Helps with any request", tools=tools, patterns=["."])
        team = Team([agent], model=model)
        journal = team.events(team.run(request, limits={"model_calls": 1}).id)
        return [(e.tool, e.arguments) for e in journal if isinstance(e, events.ToolStarted)]

    return [partial(_attempt, ask, case) for case in _cases(data, held_back)]


def _cases(data, held_back):
    """Half of each category."""
    cases = map(json.loads, (data / "tool-calls/bfcl.jsonl").read_text().splitlines())
    for _, group in groupby(cases, lambda case: case["id"].rpartition("_")[0]):
        category = list(group)
        middle = (len(category) + 1) // 2
        yield from category[middle:] if held_back else category[:middle]


def _attempt(ask, case):
    tools = [
        StructuredTool.from_function(
            lambda **arguments: "Done.",
            name=_portable(function["name"]),
            description=function["description"],
            args_schema=_json_schema(function["parameters"]),
        )
        for function in case["functions"]
    ]
    started = time.perf_counter()
    made = ask(case["request"], tools)
    why = None if are_accepted(made, case["calls"]) else f"{case['calls']}, not {made}"
    return Outcome(case["request"], why, time.perf_counter() - started)


def _portable(name):
    return name.replace(".", "_")  # providers refuse a dot


def _json_schema(part):
    if not isinstance(part, dict):
        return part
    return {
        key: _TYPES.get(value, value)
        if key == "type" and isinstance(value, str)
        else _json_schema(value)
        for key, value in part.items()
    }


def are_accepted(made, accepted):
    wanted = [(_portable(name), values) for call in accepted for name, values in call.items()]
    return len(made) == len(wanted) and any(
        all(a[0] == b[0] and _fits(a[1], b[1]) for a, b in zip(order, wanted, strict=True))
        for order in permutations(made)
    )


def _fits(given, accepted):
    """An object lists the accepted values of each key, where "" means that it may be left out."""
    if isinstance(accepted, dict):
        return (
            isinstance(given, dict)
            and given.keys() <= accepted.keys()
            and all(
                any(_fits(given.get(key, ""), value) for value in values)
                for key, values in accepted.items()
            )
        )
    if isinstance(accepted, list):
        same_size = isinstance(given, list) and len(given) == len(accepted)
        return same_size and all(map(_fits, given, accepted))
    if isinstance(accepted, str) and isinstance(given, str):
        return _bare(given) == _bare(accepted)
    return given == accepted


def _bare(text):
    """The leaderboard ignores case, spaces and some punctuation."""
    return re.sub(r"[ ,./\-_*^]", "", text).lower()
