"""`talk` and `publish`. Neither waits for another task's turn, so agents cannot deadlock."""

from itertools import islice
from typing import Any

from pydantic import ValidationError

from retinue.core.errors import Mistake, choices
from retinue.core.events import MessageSent
from retinue.core.limits import MAX_ARGUMENT_CHARS
from retinue.core.names import name_key
from retinue.core.schemas import function, lean_schema
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json, one_line, unfenced
from retinue.core.validation import describe
from retinue.core.values import check_value
from retinue.engine.actions.action import STRING, Action, Schema, ToolUse
from retinue.engine.prompts.cutting import Item, listed, pointer
from retinue.engine.prompts.readable import MESSAGES, message_id, messages_for
from retinue.engine.prompts.room import room_of
from retinue.engine.prompts.wording import message_heading
from retinue.engine.runtime.step import Step
from retinue.engine.runtime.view import RunView
from retinue.toolkit.values import as_text

MOST_BETWEEN_TWO = 12
LONGEST_MESSAGE = 12_000
_MOST_INTRODUCED = 30


async def _talk(use: ToolUse) -> str:
    use.step.add(message := message_of(use))
    return f"Sent. {message.to} reads it on its next turn."


def message_of(use: ToolUse) -> MessageSent:
    recipient = recipient_of(use)
    if use.view.record.messages_between[frozenset({use.task.id, recipient.id})] >= MOST_BETWEEN_TWO:
        raise Mistake(
            f"not sent: two tasks may trade {MOST_BETWEEN_TWO} messages. Finish with what you have."
        )
    return MessageSent(to=recipient.id, text=_bounded(use.text("message")))


def who_is_at_work(task: TaskRecord, has_a_lead: bool) -> str:
    """Tell a subtask whose agent can talk which tasks it can reach, and what they do."""
    if not task.parent:
        return ""
    alive = (other for other in task.parent.subtasks if other is not task and not other.ended)
    shown = [*islice(alive, _MOST_INTRODUCED + 1)]
    lines = [f"- {t.id} ({t.agent}): {one_line(t.brief, 200)}" for t in shown[:_MOST_INTRODUCED]]
    lines += ["- and more"] * (len(shown) > _MOST_INTRODUCED)
    lead = [f"- {task.parent.id} ({task.parent.agent}): gave you your task, and answers questions"]
    listed = [*lead * has_a_lead, *lines]
    return (
        "\n".join([f"You are task {task.id}. With talk you can reach:", *listed]) if listed else ""
    )


def recipient_of(use: ToolUse) -> TaskRecord:
    to = use.text("to").strip()
    task, tasks = use.task, use.view.record.tasks
    live = [other for other in tasks.values() if not other.ended and other is not task]
    # Ids are local to a plan, so a sibling's comes before one from elsewhere in the run.
    siblings = [t for t in (task.parent.subtasks if task.parent else ()) if t.created.label == to]
    named = siblings[-1] if siblings else tasks.get(to)
    if named in live:
        return named
    holders = [t for t in live if name_key(to) in (name_key(t.agent), name_key(t.addressee))]
    if len(holders) == 1:
        return holders[0]
    if not (named or holders) and name_key(to) == "lead" and task.parent in live:
        return task.parent  # the tool's description calls it that
    if holders:
        raise Mistake(
            f"not sent: {to} has several tasks. Name one. {choices(to, [t.id for t in holders])}"
        )
    why = f"{to} has ended" if named and named.ended else f"no other live task is {to!r}"
    raise Mistake(
        f"not sent, as nobody is there to get it: {why}. {choices(to, [t.id for t in live])}"
    )


async def _publish(use: ToolUse) -> str:
    view, topic = use.view, use.text("topic").strip()
    use.step.add(topic_message(view, topic, use.text("message")))
    agents = [
        member.name for member in view.roster.members.values() if topic in member.agent.subscribes
    ]
    if agents or topic in view.roster.subscribed_topics():
        return "Published."
    return f"Published, but nobody subscribes to {topic!r}. {choices(topic, _topics(view))}"


def topic_message(view: RunView, topic: str, message: Any) -> MessageSent:
    text = _bounded(as_text(message))
    if not (kind := view.roster.settings.topics.get(topic)):
        return MessageSent(topic=topic, text=text)
    try:
        data = kind.model_validate_json(unfenced(text)).model_dump(mode="json", by_alias=True)
        check_value(data, MAX_ARGUMENT_CHARS)
    except ValueError as error:
        why = describe(error) if isinstance(error, ValidationError) else error
        raise Mistake(
            f"not published: a message on {topic} must be a {kind.__name__}: {why}"
        ) from None
    return MessageSent(topic=topic, text=as_json(data), data=data)


def deliver_messages(step: Step) -> None:
    task = step.task
    topics = step.member.agent.subscribes
    published = step.view.record.published[task.published_heard :] if topics else []
    waiting = [*task.inbox, *(m for m in published if m.topic in topics and m.task != task.id)]
    if not waiting:
        return
    places = {id(message): place for place, message in enumerate(messages_for(step.view, task))}
    items = [
        Item(f"{message_heading(m)}: ", m.with_reply, pointer(message_id(places[id(m)])))
        for m in waiting
    ]
    room = room_of(step.view, task)
    lines = listed(items, room.several, room.result, "message", pointer(MESSAGES))
    step.tell("messages", "\n\n".join(lines))


def _bounded(text: str) -> str:
    if len(text) > LONGEST_MESSAGE:
        raise Mistake(f"not sent: a message can have {LONGEST_MESSAGE:,} characters")
    return text


def _topics(view: RunView) -> list[str]:
    roster = view.roster
    subscribed = [topic for agent in roster.settings.agents for topic in agent.subscribes]
    return sorted({*roster.settings.topics, *subscribed, *roster.subscribed_topics()})


def _publish_schema(view: RunView, task: TaskRecord) -> Schema:
    kinds = view.roster.settings.topics
    topics = [
        f"{topic} (JSON: {as_json(lean_schema(kinds[topic].model_json_schema()))})"
        if topic in kinds
        else topic
        for topic in _topics(view)
    ]
    description = f"Send a message to a topic's subscribers. Topics: {', '.join(topics) or 'any'}"
    return function("publish", description, topic=STRING, message=STRING)


_TALK_SCHEMA = function(
    "talk",
    "Send a message to another live task. Your lead replies at once, and others later.",
    to=STRING | {"description": "a task's id, or an agent's name"},
    message=STRING,
)

TALK = Action(_talk, lambda *_: _TALK_SCHEMA)
PUBLISH = Action(_publish, _publish_schema)
