"""The words of the system message and of the message that opens a task."""

from retinue.core.events import MessageSent
from retinue.core.names import SUPERVISOR
from retinue.core.situation import Situation
from retinue.core.text import one_line

_SUPERVISOR = """\
You supervise a team of specialists. They have the tools and the data, so never answer for them.
- One specialist fits: handoff. It answers the user itself.
- The request has several parts: delegate the whole plan at once, then answer from the outcomes.
- It is too vague, or nobody fits: ask_user. Never guess.
- It is small talk: answer."""

_SPECIALIST = """\
You are {name}, one specialist in a team. Your role: {description}
If the task is outside your role, use handoff. If it lacks a detail that you need, use ask_user. \
A plain reply is your final answer."""

RESULTS = "Results that you need:\n"

# Descriptions help an agent to hand off well, but it pays for them on every turn.
_ROOM_FOR_COLLEAGUES = 1000


def system_message(situation: Situation, delegates: bool) -> str:
    """Write the part of a prompt that all of an agent's tasks share, so providers can cache it."""
    if situation.agent == SUPERVISOR:
        role = _SUPERVISOR
    else:
        role = _SPECIALIST.format(name=situation.agent, description=situation.description)
    team = "" if situation.unlisted else _listing(situation)
    shown = team if delegates or len(team) <= _ROOM_FOR_COLLEAGUES else ""
    return "\n\n".join(filter(None, [role, situation.instructions, _section("Team:\n", shown)]))


def opening_message(situation: Situation) -> str:
    return "\n\n".join(filter(None, opening_parts(situation).values()))


def opening_parts(situation: Situation) -> dict[str, str]:
    """The parts of the opening message in their order, each under a name. Some are empty."""
    answers = [f"Q: {said.said}\nA: {said.reply}" for said in situation.answers]
    results = [f"[{id}]\n{result}" for id, result in situation.results.items()]
    checklist = [f"- {item}" for item in situation.checklist]
    return {
        **{f"briefing:{tool}": text for tool, text in situation.briefings.items()},
        "team": _shortlist(situation),
        "files": _section("Attached files: ", ", ".join(situation.files)),
        "request": f"The user's request, for context:\n{situation.request}"
        if situation.brief
        else situation.request,
        "answers": _section("The user has also answered:\n", "\n".join(answers)),
        "results": _section(RESULTS, "\n\n".join(results)),
        "brief": _section("Your task:\n", situation.brief),
        "checklist": _section("It is done only when:\n", "\n".join(checklist)),
        **{f"handoff:{n}": note for n, note in enumerate(situation.handoffs, 1)},
    }


def message_heading(message: MessageSent) -> str:
    if message.is_from_user:
        return "Message from the user"
    sender = f"{message.agent} (task {message.task})" if message.agent else "the application"
    return f"Message from {sender}" + (f" on {message.topic}" if message.topic else "")


def _listing(situation: Situation) -> str:
    colleagues = situation.colleagues.items()
    return "\n".join(f"- {name}: {one_line(about, 500)}" for name, about in colleagues)


def _shortlist(situation: Situation) -> str:
    """List the agents of a large team that suit this task."""
    if not (situation.unlisted and situation.colleagues):
        return ""
    more = f"(There are {situation.unlisted:,} more. Search them with find_agents.)"
    return f"Team:\n{_listing(situation)}\n{more}"


def _section(heading: str, body: str | None) -> str:
    return heading + body if body else ""


def server_heading(server: str) -> str:
    return f"The server {server} says of its tools:\n"
