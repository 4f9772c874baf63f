"""A specialist that is a graph of its own: a LangGraph graph, a LangChain agent or another team."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, Interrupt
from pydantic import BaseModel

from retinue.core.events import GraphPaused, GraphReplied
from retinue.core.outcome import missing_from
from retinue.core.situation import Situation
from retinue.core.text import one_line, storable
from retinue.core.views import answer_of
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.nesting import Outer, current_outer
from retinue.engine.runtime.step import Step
from retinue.engine.steps.external import interrupts
from retinue.engine.steps.external.guard import GraphChecks
from retinue.engine.steps.external.meter import BudgetCallbacks
from retinue.engine.steps.external.snapshot import from_snapshot, to_snapshot, with_journals
from retinue.engine.steps.prompt import build_prompt
from retinue.models.prompt import Prompt
from retinue.models.replies import read_reply
from retinue.toolkit.adapters import as_text


class GraphTurn:
    """One invocation of the graph. Its interrupts become the run's questions."""

    def __init__(self, step: Step) -> None:
        self._step, self._task, self._paused = step, step.task, step.task.paused
        self._started = step.view.record.started
        self._thread = "/".join(filter(None, [self._started.owner, self._started.thread]))
        self._outer = Outer(step, [*self._paused.team_runs] if self._paused else [])
        self._saver = self._starting_point()

    async def take(self, graph: Any) -> None:
        step, task, started = self._step, self._task, time.monotonic()
        await step.journal.commit()
        try:
            output = await self._invoke(graph.copy({"checkpointer": self._saver}))
            if isinstance(output, dict) and (raised := output.get("__interrupt__")):
                return await self._ask(raised)
            text = storable(_answer(output))
        except BaseException:
            self._keep_inner_runs()
            raise
        partial = [record for record in self._outer.records if record.status == "partial"]
        for record in partial:  # the outer run's answer names what is missing
            text = text.replace(answer_of(record) or "", record.root.result or "")
        missing = missing_from(self._outer.records)
        # Carrying these runs on would not make good what an earlier turn left out.
        can_carry_on = missing and not task.missing
        step.add(GraphReplied(text=text, missing=missing, seconds=time.monotonic() - started))
        return self._keep_inner_runs() if can_carry_on else None

    async def _invoke(self, graph: Any) -> Any:
        step, task, meter = self._step, self._task, BudgetCallbacks(self._step)
        whose = {"user": self._started.user, "owner": self._started.owner}
        config: RunnableConfig = {
            "configurable": {"thread_id": self._thread, **{k: v for k, v in whose.items() if v}},
            "callbacks": [meter, GraphChecks(step)],
            "metadata": {"retinue_task": task.id},
        }
        # As a subgraph of the node that this runs in, it would use the host's checkpointer.
        apart, inside = var_child_runnable_config.set(None), current_outer.set(self._outer)
        try:
            async with step.member.workload.gate, step.clock(), meter:
                output = await graph.ainvoke(self._input(), config)
        except (TaskEnded, AssertionError):
            raise
        except Exception as error:
            meter.raise_refusal()
            raise TaskEnded(
                "failed", f"its graph raised {type(error).__name__}: {error}"
            ) from error
        finally:
            current_outer.reset(inside)
            var_child_runnable_config.reset(apart)
        meter.raise_refusal()
        return dict(output) if isinstance(output, BaseModel) else output

    def _input(self) -> Any:
        if not (self._paused and self._paused.interrupts):
            return {"messages": build_prompt(self._step.view, self._task).messages[1:]}
        return Command(resume=interrupts.answers_to(self._paused, self._step.view.record))

    def _starting_point(self) -> InMemorySaver:
        return from_snapshot(self._paused, self._thread, self._step.journal.redactor)

    async def _ask(self, raised: Sequence[Interrupt[Any]]) -> None:
        step = self._step
        async with step.journal.exclusive():
            self._pause(
                self._saver.list(None),
                interrupts={q: i.id for i in raised for q in interrupts.ask(step, i)},
                reviews=[each.id for each in raised if interrupts.is_a_review(each)],
                team_runs=self._outer.earlier,
                missing=missing_from(self._outer.records),
            )

    def _keep_inner_runs(self) -> None:
        """So that the next attempt carries the teams' runs on, and repeats none of their calls."""
        if self._outer.records:
            self._pause(
                with_journals(self._starting_point(), self._saver),
                interrupts=self._paused.interrupts if self._paused else {},
                reviews=self._paused.reviews if self._paused else [],
                team_runs=[*self._outer.begun, *self._outer.earlier],
            )

    def _pause(self, checkpoints: Iterable[CheckpointTuple], **about: Any) -> None:
        snapshot, gaps = to_snapshot(checkpoints, self._step.journal.redactor)
        self._step.add(GraphPaused(snapshot=snapshot, gaps=gaps, **about))


def _answer(output: Any) -> str:
    if isinstance(output, dict) and output.get("structured_response") is not None:
        return as_text(output["structured_response"])
    if not isinstance(output, dict) or not output.get("messages"):
        return as_text(output)
    (last,) = convert_to_messages(output["messages"][-1:])
    about = last.response_metadata
    if "run" in about and about.get("status", "done") not in (
        "done",
        "partial",
    ):  # another team's last word
        raise TaskEnded("stopped" if about["status"] == "stopped" else "failed", str(last.text))
    if "run" in about or not (isinstance(last, AIMessage) and about):
        return str(last.text)
    reply = read_reply(last, Prompt([], Situation("", "", "", "")), ())  # it came from a model
    if reply.flaw:
        flaw = "was cut off" if reply.flaw == "cut_off" else "is a refusal"
        raise TaskEnded("failed", f"its graph's answer {flaw}: {one_line(reply.text, 200)}")
    return reply.text
