"""A line of text for each event that a person would want to follow."""

from typing import Any

from retinue.core import events
from retinue.core.text import as_json, one_line


def call_text(tool: str, arguments: dict[str, Any], size: int = 400) -> str:
    listed = ", ".join(f"{name}={as_json(value)}" for name, value in arguments.items())
    return f"{tool}({one_line(listed, size)})"


def describe_event(event: events.Event) -> str | None:
    who = event.agent if event.parent is None else f"[{event.task}] {event.agent}"
    match event:
        case events.RunStarted() | events.RunResumed():
            return f"run {event.run}"
        case events.Routed() if event.decision.agent:
            return f"routed to {event.decision.agent} by {event.decision.by}"
        case events.HandedOff() if event.agent != "supervisor":
            return f"{who} hands off to {event.to}: {one_line(event.note, 200)}"
        case events.TaskCreated() if event.parent:
            after = f" (after {one_line(', '.join(event.needs), 100)})" if event.needs else ""
            return f"{who} is given{after}: {one_line(event.brief, 200)}"
        case events.TaskChanged() if event.parent and event.status not in ("running", "waiting"):
            return f"{who} {event.status}" + (
                f": {one_line(event.error, 200)}" if event.error else ""
            )
        case events.TaskChanged(status="waiting", error=str(holdup)):
            return f"{who} waits: {holdup}"
        case events.ToolStarted():
            return f"{who} calls {call_text(event.tool, event.arguments)}"
        case events.ToolFinished() if event.seconds or event.fault:
            return f"{who} gets from {event.tool}: {one_line(event.result, 200)}"
        case events.ModelFailed() if event.retry_in is not None:
            return f"{who} tries again in {event.retry_in:.1f} s: {one_line(event.error, 200)}"
        case events.Told() if event.kind not in ("messages", "outcomes", "answer"):
            return f"{who} is told: {one_line(event.text, 200)}"
        case events.Progress():
            said = event.data if isinstance(event.data, str) else as_json(event.data)
            return f"{who} reports: {one_line(said, 200)}"
        case events.FileWritten():
            return f"{who} wrote {event.file.path}"
        case events.AgentAdded():
            return f"{who} creates {event.name}"
        case events.MessageSent():
            sender = who or ("the user" if event.is_from_user else "the application")
            to = event.to or event.topic or "every task"
            reply = f"; the reply: {one_line(event.reply, 200)}" if event.reply else ""
            return f"{sender} to {to}: {one_line(event.text, 200)}{reply}"
        case events.FileDeleted():
            return f"{who} deleted {event.path}"
    return None
