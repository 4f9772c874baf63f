"""A specialist that is a graph of its own: a LangGraph graph, a LangChain agent or another team."""

import base64
import time
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, Interrupt
from pydantic import BaseModel

from retinue.core.errors import ConfigError
from retinue.core.events import GraphPaused, GraphReplied
from retinue.core.task_record import TaskRecord
from retinue.core.text import storable
from retinue.engine.guests.meter import Meter
from retinue.engine.prompts.prompt import build_prompt
from retinue.engine.session import Session, TaskEnded
from retinue.engine.wiring.member import Guest
from retinue.toolkit.adapters import as_text


class GraphGuest(Guest):
    def __init__(self, given: Any) -> None:
        if not hasattr(getattr(given, "graph", given), "astream"):
            raise ConfigError(
                "graph= takes a compiled LangGraph graph, a LangChain agent or a Team"
            )
        self._given = given

    async def take_turn(self, session: Session, task: TaskRecord) -> None:
        await _invoke(getattr(self._given, "graph", self._given), session, task)


async def _invoke(graph: Any, session: Session, task: TaskRecord) -> None:
    """One turn is one invocation. Its interrupts become the run's questions."""
    member = session.staff[task.agent]
    saver = _thawed(task.paused.snapshot) if task.paused else InMemorySaver()
    graph = graph.copy({"checkpointer": saver})
    meter = Meter(session, task)
    config: RunnableConfig = {
        "configurable": {"thread_id": "guest"},
        "callbacks": [meter],
        "metadata": {"retinue_task": task.id},
    }
    started = time.monotonic()
    try:
        async with member.workload.gate, session.clock(task), meter:
            output = await _apart(graph.ainvoke(_input(session, task), config))
    except (TaskEnded, AssertionError):
        raise
    except Exception as error:
        meter.raise_refusal()
        raise TaskEnded("failed", f"its graph raised {type(error).__name__}: {error}") from error
    meter.raise_refusal()
    output = dict(output) if isinstance(output, BaseModel) else output
    if isinstance(output, dict) and (interrupts := output.get("__interrupt__")):
        async with session.journal.exclusive():
            asked = {_ask(session, task, interrupt): interrupt.id for interrupt in interrupts}
            session.add(task, GraphPaused(snapshot=_frozen(saver), interrupts=asked))
    else:
        session.add(
            task, GraphReplied(text=storable(_answer(output)), seconds=time.monotonic() - started)
        )


async def _apart(invocation: Any) -> Any:
    """Run it as a graph of its own. As a subgraph, it would use the host's checkpointer."""
    token = var_child_runnable_config.set(None)
    try:
        return await invocation
    finally:
        var_child_runnable_config.reset(token)


def _input(session: Session, task: TaskRecord) -> Any:
    if task.paused is None:
        return {"messages": build_prompt(session, task).messages[1:]}
    answers = {}
    for question, interrupt in task.paused.interrupts.items():
        answer = session.record.questions[question].answer
        assert answer
        decision = {
            "decision": answer.approved,
            "arguments": answer.arguments,
            "reason": answer.text,
        }
        answers[interrupt] = answer.text if answer.approved is None else decision
    return Command(resume=answers)


def _ask(session: Session, task: TaskRecord, interrupt: Interrupt[Any]) -> str:
    value = interrupt.value
    if (
        isinstance(value, dict)
        and value.get("kind") in ("question", "approval")
        and "text" in value
    ):
        return session.ask(
            task, value["text"], **{key: value.get(key) for key in ("kind", "tool", "arguments")}
        )
    return session.ask(task, as_text(value))


def _answer(output: Any) -> str:
    if isinstance(output, dict) and output.get("structured_response") is not None:
        return as_text(output["structured_response"])
    if not isinstance(output, dict) or not output.get("messages"):
        return as_text(output)
    (last,) = convert_to_messages(output["messages"][-1:])
    about = last.response_metadata
    if "run" in about and about.get("status", "done") != "done":  # another team's last word
        raise TaskEnded("stopped" if about["status"] == "stopped" else "failed", str(last.text))
    return str(last.text)


def _frozen(saver: InMemorySaver) -> str:
    saved = [
        (s.config, s.parent_config, s.checkpoint, s.metadata, s.pending_writes)
        for s in saver.list(None)
    ]
    kind, data = saver.serde.dumps_typed(saved)
    return f"{kind}:{base64.b64encode(data).decode()}"


def _thawed(snapshot: str) -> InMemorySaver:
    saver = InMemorySaver()
    kind, _, data = snapshot.partition(":")
    for config, parent, checkpoint, metadata, writes in saver.serde.loads_typed(
        (kind, base64.b64decode(data))
    ):
        place: Any = parent or {"configurable": {**config["configurable"], "checkpoint_id": None}}
        saver.put(place, checkpoint, metadata, checkpoint["channel_versions"])
        by_task: dict[str, list[tuple[str, Any]]] = {}
        for task, channel, value in writes:
            by_task.setdefault(task, []).append((channel, value))
        for task, own in by_task.items():
            saver.put_writes(config, own, task)
    return saver
