"""What a user's type checker makes of the public API."""

import subprocess
import sys
from pathlib import Path
from typing import get_args

from desk import desk

from retinue import Event
from retinue.core import events

PROGRAM = """
from typing import assert_type

from retinue import Client, Event, Team


def hear(event: Event) -> None:
    if isinstance(event, Event) and event.type == "token":
        assert_type(event.text, str)


async def use(team: Team, client: Client) -> list[Event]:
    team.run("Hi", on_event=hear)
    team.resume("r", on_event=lambda event: event.type == "tool_started" and event.tool)
    for event in team.stream("Hi"):
        event.text  # type: ignore[union-attr]
    for a in team.stream("Hi"):
        if a.type == "token":
            assert_type(a.text, str)
    async for b in team.astream("Hi"):
        if b.type == "model_replied":
            assert_type(b.input_tokens, int)
    print([c.text for c in team.follow("r") if c.type == "token"])
    print([d.text async for d in team.afollow("r") if d.type == "token"])
    print([e.result for e in team.events("r") if e.type == "tool_finished"])
    print([f.text for f in client.stream("Hi") if f.type == "token"])
    print([g.text async for g in client.astream("Hi") if g.type == "token"])
    print([h.text for h in client.follow("r") if h.type == "token"])
    print([i.text async for i in client.afollow("r") if i.type == "token"])
    return team.events("r")
"""


def test_events_narrow_by_type(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    # From the checkout, so that it finds the cache which `make lint` has left.
    root, command = Path(__file__).parents[1], [sys.executable, "-m", "mypy", program, "src"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_union_has_every_kind_of_event_and_each_is_an_event():
    kinds = {kind for kind in Event.__subclasses__() if kind.__module__ == events.__name__}
    assert {*get_args(events.AnyEvent)} == kinds
    heard = [*desk({"tech": ["Fixed."]})[0].stream("crash")]
    assert {isinstance(event, Event) for event in heard} == {True}
