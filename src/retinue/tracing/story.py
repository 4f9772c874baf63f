"""A task's events as the entries that a person reads, in the terminal or on the page."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from retinue.core import events
from retinue.core.text import as_json
from retinue.tracing.markdown import rendered
from retinue.tracing.timeline import task_of

LONGEST_SHOWN = 5_000_000


@dataclass(frozen=True)
class Entry:
    kind: str
    title: str
    text: str = ""
    bad: bool = False


@dataclass(slots=True)
class ShownEntry:
    task: str
    agent: str | None
    seq: int
    time: float
    kind: str
    title: str
    text: str
    html: str | None
    """The text as sanitised HTML, if it is a model's Markdown."""
    bad: bool


def shown_entries(journal: Iterable[events.Event]) -> list[ShownEntry]:
    """The entries of these events, as the viewer takes them."""
    return [
        ShownEntry(
            task=task,
            agent=event.agent,
            seq=event.seq,
            time=event.time,
            kind=entry.kind,
            title=entry.title,
            text=_bounded(entry.text),
            html=rendered(entry.text) if entry.kind in ("reply", "answer") else None,
            bad=entry.bad,
        )
        for event in journal
        if (task := task_of(event))
        for entry in entries(event)
    ]


def _bounded(text: str) -> str:
    if (more := len(text) - LONGEST_SHOWN) <= 0:
        return text
    return f"{text[:LONGEST_SHOWN]}\n[{more:,} more characters: see retinue trace --json]"


def entries(event: events.Event) -> Iterator[Entry]:
    who = event.agent
    match event:
        case events.TaskCreated():
            checklist = "".join(f"\n☐ {item}" for item in event.checklist)
            yield Entry("input", "Brief" if event.parent else "Request", event.brief + checklist)
        case events.Routed(decision=decision):
            scores = ", ".join(f"{name} {score:.2f}" for name, score in decision.scores.items())
            title = (
                f"Routed to {decision.agent} by {decision.by}"
                if decision.agent
                else "Left to the supervisor"
            )
            yield Entry("route", title, f"{decision.reason}\n{scores}".strip())
        case events.ModelCalled():
            said = [f"── {message.role} ──\n{message.text}" for message in event.messages]
            kept = [f"(The first {event.kept} messages are as before.)"] if event.kept else []
            tools = (
                ["── tools ──\n" + ", ".join(t["function"]["name"] for t in event.tools)]
                if event.tools
                else []
            )
            yield Entry("prompt", f"Prompt to {event.model}", "\n\n".join([*kept, *said, *tools]))
        case events.ModelReplied():
            if event.reasoning:
                yield Entry("reasoning", f"{who} reasons", event.reasoning)
            if event.commentary:
                yield Entry("reasoning", f"{who} remarks", event.commentary)
            if event.text or event.flaw:
                speaker = who if event.purpose in ("turn", "graph") else f"The {event.purpose}"
                yield Entry(
                    "reply",
                    f"{speaker} says" + (f" ({event.flaw})" if event.flaw else ""),
                    event.text,
                    bool(event.flaw),
                )
            for call in event.calls:
                if (
                    call.name not in ("handoff", "ask_user") or call.problem
                ):  # those have entries of their own
                    yield Entry(
                        "call",
                        f"{who} calls {call.name}",
                        as_json(call.arguments) if call.arguments else "",
                    )
        case events.TurnTaken():
            yield from entries(event.reply.model_copy(update={"agent": who, "purpose": "turn"}))
        case events.GraphReplied():
            yield Entry("reply", f"{who} says", event.text)
        case events.ModelFailed():
            again = "" if event.retry_in is None else f"; again in {event.retry_in:.1f} s"
            yield Entry("retry", f"{event.model} failed{again}", event.error, bad=True)
        case events.ToolFinished() if event.fault or event.tool not in ("handoff", "ask_user"):
            yield Entry(
                "result",
                f"{event.tool} {'fails' if event.fault else 'returns'}",
                event.result,
                bool(event.fault),
            )
        case events.HandedOff() if event.note or who != "supervisor":
            yield Entry("handoff", f"{who} hands off to {event.to}", event.note)
        case events.Assigned():
            yield Entry("handoff", f"{event.to} takes it for {who}")
        case events.Told():
            yield Entry(
                "notice",
                f"{who} is told",
                event.text,
                event.kind in ("correction", "result", "checklist"),
            )
        case events.QuestionAsked():
            yield Entry("question", f"{who} asks the user", event.question.text)
        case events.QuestionAnswered():
            verb = {None: "answers", True: "approves", False: "refuses"}[event.approved]
            verb = "neither approves nor refuses" if event.withdrawn else verb
            yield Entry(
                "question",
                f"{event.by or 'The user'} {verb}",
                event.text or (as_json(event.arguments) if event.arguments else ""),
            )
        case events.MessageSent(is_from_user=True):
            yield Entry("message", "The user adds", event.text)
        case events.MessageSent():
            yield Entry("message", f"Message to {event.to or event.topic}", event.text)
        case events.FileWritten():
            yield Entry("file", f"{who} writes {event.file.path}, version {event.file.version}")
        case events.RunEnded() if event.status not in ("done", "needs_input"):
            yield Entry("end", f"The run is {event.status}", event.reason or "", bad=True)
        case events.RunResumed():
            yield Entry(
                "notice", "The run is resumed", as_json(event.limits) if event.limits else ""
            )
        case events.TaskChanged() if event.error:
            yield Entry("end", f"The task is {event.status}", event.error, bad=True)
        case events.TaskChanged(status="done"):
            yield Entry("answer", "Result", event.result or "")
