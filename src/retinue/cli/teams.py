"""`retinue check` and `retinue init`."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.options import ModelOption, TeamOption, load_team
from retinue.core.errors import ConfigError, InputError
from retinue.tracing.text import plain

if TYPE_CHECKING:
    from rich.tree import Tree

    from retinue.engine.wiring.member import Member, Reach
    from retinue.engine.wiring.roster import Roster

_APPLICATION = ("graph", "agents", "tools", "langgraph.json", "cases.yaml")


def check(
    file: Annotated[str | None, typer.Argument(metavar="[T]", help="The same as --team.")] = None,
    team: TeamOption = None,
    model: ModelOption = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print its graph as Mermaid.")] = False,
) -> None:
    """Validate a team and draw it. Calls no model."""
    from rich.console import Console

    from retinue.core.threads import wait_for

    loaded = load_team(file or team, model)
    roster = loaded._runner.roster
    if mermaid:
        print(loaded.graph.get_graph().draw_mermaid())
    else:
        Console().print(_tree(roster))
    logging.getLogger("retinue").setLevel(logging.ERROR)  # its notices are among the warnings
    warnings = roster.router.warnings()
    for connection in roster.connections:
        try:
            wait_for(connection.client())
        except ConfigError as error:  # the team is sound; this machine cannot run it yet
            warnings.append(str(error))
    for warning in warnings:
        print(f"Warning: {plain(warning)}", file=sys.stderr)


def _tree(roster: "Roster") -> "Tree":
    from rich.text import Text
    from rich.tree import Tree

    def branch(member: "Member") -> Tree:
        label = Text.assemble((plain(member.name), "bold"), f"  {plain(member.agent.description)}")
        facts = [f"{name}: {value}" for name, value in _facts(roster, member).items() if value]
        return Tree(Text("\n").join([label, *(Text(plain(f"  {fact}"), "dim") for fact in facts)]))

    *specialists, supervisor = roster.members.values()
    tree = branch(supervisor)
    tree.children = [branch(member) for member in specialists]
    return tree


def _facts(roster: "Roster", member: "Member") -> dict[str, object]:
    def names(reach: "Reach") -> str:
        return "all" if reach is roster.everyone else ", ".join(reach)

    agent, leads = member.agent, member.name == "supervisor"
    tools = [*member.tools, *member.actions]
    return {
        "model": (leads or agent.model) and ", ".join(model.name for model in member.models),
        "fallback": leads and (roster.fallback or "clarify"),
        "pool": agent.pool,
        "tools": ", ".join(f"{t} (needs approval)" if t in member.approvals else t for t in tools),
        "rules": ", ".join([*agent.keywords, *(f"/{pattern}/" for pattern in agent.patterns)]),
        "examples": len(agent.examples),
        "delegates to": not leads and names(member.delegates_to),
        "hands off to": member.hands_off_to is not roster.everyone
        and (names(member.hands_off_to) or "the supervisor only"),
    }


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Copy the sample application, a brokerage's desk, into a folder of your own."""
    import shutil

    package = Path(__file__).parents[1]
    source = package / "_application" if (package / "_application").is_dir() else package.parents[1]
    if taken := [name for name in _APPLICATION if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Name another folder.")
    try:
        for name in _APPLICATION:
            if (source / name).is_dir():
                caches = shutil.ignore_patterns("__pycache__")
                shutil.copytree(source / name, folder / name, ignore=caches)
            else:
                shutil.copyfile(source / name, folder / name)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    print(
        f"The application is in {folder}. There, try retinue check, retinue test, retinue chat "
        "or, with the studio extra, langgraph dev."
    )


def schema() -> None:
    """Print the team file's JSON Schema, for editors."""
    import json

    from retinue.teamfile_schema import team_file_schema

    print(json.dumps(team_file_schema(), indent=2))
