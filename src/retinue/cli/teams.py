"""`retinue check` and `retinue schema`."""

import logging
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.cli.options import ModelOption, TeamOption, load_team
from retinue.core.errors import RetinueError
from retinue.core.text import count
from retinue.tracing.text import plain

if TYPE_CHECKING:
    from rich.tree import Tree

    from retinue.cli.probes import ProbeResult
    from retinue.engine.wiring.member import Member, Reach
    from retinue.engine.wiring.roster import Roster

_MARKS = {"ok": ("ok", "green"), "warning": ("warning", "yellow"), "problem": ("PROBLEM", "red")}


def check(
    file: Annotated[str | None, typer.Argument(metavar="[T]", help="The same as --team.")] = None,
    team: TeamOption = None,
    model: ModelOption = None,
    file_only: Annotated[
        bool, typer.Option("--file-only", help="Check only how the team is written, as for CI.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="How long each try may take.")
    ] = 30,
    mermaid: Annotated[
        bool, typer.Option("--mermaid", help="Print its graph as Mermaid, and try nothing.")
    ] = False,
) -> None:
    """Draw a team, and try its keys, models, store, sandbox and MCP servers.

    Each hosted model is sent one short request. The exit status is 2 if there is a problem.
    """
    from rich.console import Console

    from retinue.cli.probes import ProbeResult, probe_routing, probe_team
    from retinue.core.threads import wait_for
    from retinue.sources import BUILT_IN
    from retinue.storage.open import IN_MEMORY

    store_error = None
    try:
        loaded = load_team(file or team, model, IN_MEMORY if file_only or mermaid else None)
    except RetinueError as error:  # if the store was the cause, the rest can still be tried
        if file_only or mermaid:
            raise
        loaded, store_error = load_team(file or team, model, IN_MEMORY), error
    roster = loaded._runner.roster
    if mermaid:
        print(loaded.graph.get_graph().draw_mermaid())
        return
    if loaded._runner.source == BUILT_IN and not (file or team):
        print("This folder has no team.yaml, so this is the built-in team.", file=sys.stderr)
    Console().print(_tree(roster))
    logging.getLogger("retinue").setLevel(logging.ERROR)  # its notices are among the results
    with redirect_stdout(sys.stderr):  # what a model's class prints is no result
        probing = (
            probe_routing(roster.router, timeout)
            if file_only
            else probe_team(loaded._runner, timeout)
        )
        results = wait_for(probing)
    if store_error:
        failed = ProbeResult("store", "problem", str(store_error))
        results = [failed if result.subject == "store" else result for result in results]
    _show(results, roster)
    if problems := sum(result.level == "problem" for result in results):
        print(f"Found {count(problems, 'problem')}.", file=sys.stderr)
        raise typer.Exit(2)


def _show(results: list["ProbeResult"], roster: "Roster") -> None:
    from rich.console import Console
    from rich.text import Text

    console, redactor = Console(soft_wrap=True), roster.redactor()  # a command stays on one line
    if results:
        console.print()
    for result in results:
        mark, style = _MARKS[result.level]
        said = plain(redactor.text(str(result)))
        console.print(Text.assemble((f"{mark:9}", style), said.replace("\n", "\n" + " " * 9)))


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


def schema() -> None:
    """Print the team file's JSON Schema, for editors."""
    import json

    from retinue.teamfile_schema import team_file_schema

    print(json.dumps(team_file_schema(), indent=2))
