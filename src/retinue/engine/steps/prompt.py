"""What a model is shown: one system message, the thread, the task, and the agent's own turns."""

from collections.abc import Sequence
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from retinue.core.situation import Exchange, Situation
from retinue.core.task_record import TaskRecord
from retinue.core.text import as_json
from retinue.engine.actions import offered
from retinue.engine.prompts import digest, thread, wording
from retinue.engine.prompts.cutting import READ_ON, cut, fair_share, pointer, without_pointers
from retinue.engine.prompts.media import pdfs_of
from retinue.engine.prompts.readable import opening_id
from retinue.engine.prompts.room import Room, room_of
from retinue.engine.prompts.situation import situation_of
from retinue.engine.prompts.turns import OwnTurns, size_of, text_of
from retinue.engine.runtime.view import RunView
from retinue.models.media import OPENING
from retinue.models.prompt import Prompt


def build_prompt(view: RunView, task: TaskRecord) -> Prompt:
    """The prompt for a task's next turn, inside its model's window."""
    member, room = view.agents[task.agent], room_of(view, task)
    situation = situation_of(view, task, room)
    system = wording.system_message(situation, member.delegates)
    start = _start(situation.history, wording.opening_message(situation))
    turns = OwnTurns(view, task, room).messages()
    texts = [text_of(message) for message in (*start, *turns)]
    # A prompt that fits however large its tools are, as most do, needs no more measuring.
    if sum(map(len, texts)) > room.beside(room.prompt) // 2:
        free = room.beside(len(system) + len(as_json(offered(view, task, situation, True))))
        if size_of(start) + size_of(turns) > free:
            # The turns' claim grows in steps, so that the start seldom changes.
            step = free // 4
            for_start = free - min(-(-size_of(turns) // step) * step, free // 2)
            if size_of(start) > for_start:
                situation, start = _start_within(view, task, situation, room, for_start)
            if size_of(turns) > (for_turns := free - size_of(start)):
                turns = OwnTurns(view, task, room).within(for_turns)
            texts = [text_of(message) for message in (*start, *turns)]
    clipped = any(READ_ON in text for text in texts)
    if task.briefed and task.briefed.media:
        start[-1].response_metadata[OPENING] = task.briefed.media
    messages = [SystemMessage(system), *start, *turns]
    if clipped and member.is_external:  # it has none of our tools
        for message in messages:
            message.content = without_pointers(str(message.content))
    tools = offered(view, task, situation, clipped or bool(pdfs_of(task)))
    acts = bool(member.tools or member.actions or member.delegates)
    due = acts and not _has_acted(task)
    return Prompt(
        messages,
        situation,
        tools,
        acts=acts,
        call_is_due=due,
        need_approval=member.approvals,
        provider_tools=member.provider_tools,
    )


def _has_acted(task: TaskRecord) -> bool:
    """Return whether the agent has anything to answer from: an outcome, or a tool's result."""
    return bool(task.subtasks) or any(
        call.outcome and call.name != "ask_user" and call.outcome.fault != "mistake"
        for call in task.holder_calls
    )


def _start(history: Sequence[Exchange], opening: str) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for exchange in history:
        messages.append(HumanMessage(exchange.said))
        for call in exchange.calls:
            made = {"id": call.id, "name": call.name, "args": call.arguments}
            status = "error" if call.failed else "success"
            result = ToolMessage(call.result or "(no output)", tool_call_id=call.id, status=status)
            messages += [AIMessage("", tool_calls=[made]), result]
        messages.append(AIMessage(exchange.reply))
    return [*messages, HumanMessage(opening)]


def _start_within(
    view: RunView, task: TaskRecord, situation: Situation, room: Room, size: int
) -> tuple[Situation, list[BaseMessage]]:
    """The thread and the opening message in `size` characters. The thread gives way first."""
    parts = wording.opening_parts(situation)
    sizes = [len(text) for text in parts.values() if text]
    for_thread = size_of(_start(situation.history, ""))
    share = fair_share(sizes, size - min(for_thread, size // 4) - 2 * len(sizes))
    if len(parts["results"]) > share:
        heading = len(wording.RESULTS)
        results = digest.results(task.needs, task.id, room, share - heading)
        situation = replace(situation, results=results)
        parts = wording.opening_parts(situation)
    opening = "\n\n".join(
        text if part == "results" else cut(text, share, pointer(opening_id(part)))
        for part, text in parts.items()
        if text
    )
    if for_thread > size - len(opening):
        frames = size_of(_start([Exchange("", "")] * len(situation.history), ""))
        left = size - len(opening)
        history = thread.within(view, room, task, left - min(frames, left // 2))
        situation = replace(situation, history=history)
    return situation, _start(situation.history, opening)
