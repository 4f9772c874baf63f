"""One case on a team, and what came of it."""

from dataclasses import dataclass

from retinue.core import events
from retinue.core.text import one_line


@dataclass
class Outcome:
    request: str
    why: str | None
    """Why it is wrong, or None if it is right."""
    seconds: float
    trace: str = ""


def attempt(team, case):
    (result,) = team.test([case]).cases
    trace = "\n".join(filter(None, map(_line, team.events(result.run))))
    return Outcome(result.request, result.why, result.seconds, trace)


def _line(event):
    match event:
        case events.ModelReplied():
            calls = "".join(f" {call.name}({call.arguments})" for call in event.calls)
            return f"      {event.agent}: {one_line(event.text, 500)}{calls}"
        case events.ToolFinished():
            return f"        -> {one_line(event.result, 300)}"
        case events.Told():
            return f"        told: {one_line(event.text, 300)}"
