"""A specialist that is a graph of its own: a LangGraph graph, a LangChain agent or another team."""

import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, Interrupt
from pydantic import BaseModel

from retinue.core.errors import ConfigError
from retinue.core.events import GraphPaused, GraphReplied
from retinue.core.outcome import missing_from
from retinue.core.situation import Situation
from retinue.core.task_record import TaskRecord
from retinue.core.text import one_line, storable
from retinue.core.views import answer_of
from retinue.engine.guests import interrupts
from retinue.engine.guests.guard import Guard
from retinue.engine.guests.meter import Meter
from retinue.engine.guests.snapshot import from_snapshot, to_snapshot, with_journals
from retinue.engine.nesting import Outer, current_outer, roster_of
from retinue.engine.prompts.prompt import build_prompt
from retinue.engine.session import Session, TaskEnded
from retinue.engine.wiring.member import Guest
from retinue.models.prompt import Prompt
from retinue.models.replies import read_reply
from retinue.toolkit.adapters import as_text

if TYPE_CHECKING:
    from retinue.engine.wiring.roster import Roster


class GraphGuest(Guest):
    def __init__(self, given: Any) -> None:
        if not hasattr(getattr(given, "graph", given), "astream"):
            raise ConfigError(
                "graph= takes a compiled LangGraph graph, a LangChain agent or a Team"
            )
        self._given = given

    def teams(self) -> list["Roster"]:
        graph = getattr(self._given, "graph", self._given)
        below = (
            graph.get_subgraphs(recurse=True)
            if not roster_of(graph) and hasattr(graph, "get_subgraphs")
            else ()
        )
        return [team for each in (graph, *(sub for _, sub in below)) if (team := roster_of(each))]

    async def take_turn(self, session: Session, task: TaskRecord) -> None:
        await _Turn(session, task).take(getattr(self._given, "graph", self._given))


class _Turn:
    """One invocation of the graph. Its interrupts become the run's questions."""

    def __init__(self, session: Session, task: TaskRecord) -> None:
        self._session, self._task, self._paused = session, task, task.paused
        self._started = session.record.started
        self._thread = "/".join(filter(None, [self._started.owner, self._started.thread]))
        self._outer = Outer(session, task, [*task.paused.team_runs] if task.paused else [])
        self._saver = self._starting_point()

    async def take(self, graph: Any) -> None:
        session, task, started = self._session, self._task, time.monotonic()
        await session.journal.commit()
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
        session.add(
            task, GraphReplied(text=text, missing=missing, seconds=time.monotonic() - started)
        )
        return self._keep_inner_runs() if can_carry_on else None

    async def _invoke(self, graph: Any) -> Any:
        session, task, meter = self._session, self._task, Meter(self._session, self._task)
        whose = {"user": self._started.user, "owner": self._started.owner}
        config: RunnableConfig = {
            "configurable": {"thread_id": self._thread, **{k: v for k, v in whose.items() if v}},
            "callbacks": [meter, Guard(session, task)],
            "metadata": {"retinue_task": task.id},
        }
        # As a subgraph of the node that this runs in, it would use the host's checkpointer.
        apart, inside = var_child_runnable_config.set(None), current_outer.set(self._outer)
        try:
            async with session.staff[task.agent].workload.gate, session.clock(task), meter:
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
            return {"messages": build_prompt(self._session, self._task).messages[1:]}
        return Command(resume=interrupts.answers_to(self._paused, self._session))

    def _starting_point(self) -> InMemorySaver:
        return from_snapshot(self._paused, self._thread, self._session.journal.redactor)

    async def _ask(self, raised: Sequence[Interrupt[Any]]) -> None:
        session, task = self._session, self._task
        async with session.journal.exclusive():
            self._pause(
                self._saver.list(None),
                interrupts={q: i.id for i in raised for q in interrupts.ask(session, task, i)},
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
        snapshot, gaps = to_snapshot(checkpoints, self._session.journal.redactor)
        self._session.add(self._task, GraphPaused(snapshot=snapshot, gaps=gaps, **about))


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
