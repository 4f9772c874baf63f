"""A specialist that is a graph of its own: a LangGraph graph, a LangChain agent or another team."""

import base64
import time
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command
from pydantic import BaseModel

from retinue.core.events import GraphReplied, ModelReplied
from retinue.core.outcome import missing_from
from retinue.core.situation import Situation
from retinue.core.text import one_line, storable
from retinue.core.thread_history import work_behind_answer
from retinue.core.threads import in_thread
from retinue.core.views import answer_of
from retinue.engine.prompts.media import shown_in
from retinue.engine.runtime.errors import TaskEnded
from retinue.engine.runtime.nesting import Outer, current_outer
from retinue.engine.steps.answer_type import result_type_of
from retinue.engine.steps.effects import must_write
from retinue.engine.steps.external import interrupts
from retinue.engine.steps.external.guard import GraphChecks
from retinue.engine.steps.external.progress import GraphProgress
from retinue.engine.steps.external.streams import GraphStreams
from retinue.engine.steps.meter import CallMeter
from retinue.engine.steps.prompt import build_prompt
from retinue.engine.steps.replies import passed, show_whole
from retinue.engine.steps.user_code import CustomEvents, UserCode
from retinue.models.media import with_media
from retinue.models.prompt import Prompt
from retinue.models.replies import read_reply
from retinue.toolkit.values import as_plain, as_text


class GraphTurn:
    """Invokes a specialist's graph once. The graph's interrupts become the run's questions."""

    def __init__(self, code: UserCode, graph: Any) -> None:
        self._code, self._graph, self._step, self._task = code, graph, code.step, code.step.task
        self._paused, started = code.step.task.paused, code.step.view.record.started
        self._thread = "/".join(filter(None, [started.owner, started.thread]))
        self._streams = GraphStreams(code)
        self._checks, self._draft = GraphChecks(code), ""
        self._before_last_call: int | None = None
        fields = getattr(graph.builder, "schemas", {}) if hasattr(graph, "builder") else {}
        self._takes = fields.get(graph.builder.input_schema, {}) if fields else {}
        self._keys = code.step.view.roster.shared_keys
        self._is_a_team = code.step.view.roster.is_a_team(code.step.member.agent)

    async def take(self) -> None:
        step, task, started = self._step, self._task, time.monotonic()
        self._progress = progress = GraphProgress(self._code, self._thread, await self._media())
        earlier = [*self._paused.team_runs] if self._paused else []
        outer = Outer(step, await step.resources.deps.get(), earlier, progress.position)
        await step.journal.commit()
        has_ended = False
        try:
            meter = await self._invoke(outer)
            has_ended = not self._streams.interrupts
            meter.raise_refusal()
            if not has_ended:
                return await self._ask(outer)
            text = await self._answer(outer)
        except BaseException:
            if any(record.status != "done" for record in outer.records):
                self._keep_inner_runs(outer)
                raise
            progress.keep_finished_nodes(self._draft)
            if has_ended:  # from its end it would only give the same again
                position = self._before_last_call or progress.before_reply(self._draft)
                progress.go_back(position, [*outer.begun, *outer.earlier])
            raise
        finally:
            if not (has_ended or outer.records):  # a team knows of its own calls
                self._keep_unsaved_calls()
            progress.close()
        missing = missing_from(outer.records)
        # Carrying these runs on would not make good what an earlier turn left out.
        can_carry_on = missing and not task.missing
        is_kept = self._is_a_team and outer.records and not task.parent
        inner = work_behind_answer(outer.records[-1]) if is_kept else None
        is_shown, id = self._streams.has_shown(text)
        id = id if is_shown else show_whole(self._code, ModelReplied(text=text))
        async with step.journal.exclusive():
            must_write(self._code, self._update(), "graph")
            seconds = time.monotonic() - started
            step.add(GraphReplied(id=id, text=text, missing=missing, inner=inner, seconds=seconds))
        return self._keep_inner_runs(outer) if can_carry_on else None

    async def _invoke(self, outer: Outer) -> CallMeter:
        step, code, graph = self._step, self._code, self._graph
        meter = CallMeter(code, "graph", self._note_call)
        events = CustomEvents(step, relay_to=var_child_runnable_config.get())
        own: dict[str, Any] = {"thread_id": self._thread, "caller": await code.caller()}
        if self._is_a_team:  # so that it mends its own answer
            own["result_type"] = result_type_of(step.view, step.task)
        config: RunnableConfig = {
            "configurable": code.configurable() | own,
            "callbacks": [*meter.handlers, self._checks, events],
            "metadata": {"retinue_task": step.task.id},
        }
        store = graph.store or step.resources.store
        graph = graph.copy({"checkpointer": self._progress.saver, "store": store})
        given = await self._input()
        # As a subgraph of the node that this runs in, it would use the host's checkpointer.
        apart, inside = var_child_runnable_config.set(None), current_outer.set(outer)
        try:
            async with step.member.workload.gate, step.clock(), meter:
                await self._streams.read(graph, given, config, outer.deps)
        except (TaskEnded, AssertionError):
            raise
        except Exception as error:
            meter.raise_refusal()
            if step.journal.failure:
                raise step.journal.failure from None
            said = "" if code.is_guarded else f": {error}"
            raise TaskEnded("failed", f"its graph raised {type(error).__name__}{said}") from error
        finally:
            current_outer.reset(inside)
            var_child_runnable_config.reset(apart)
        return meter

    def _keep_unsaved_calls(self) -> None:
        calls, progress = self._checks.calls(), self._progress
        unsaved = {id: result for id, result in calls.items() if not progress.holds_result(id)}
        if unsaved != self._checks.earlier:
            progress.keep_calls(unsaved)

    def _note_call(self) -> None:
        self._before_last_call = self._progress.position()

    async def _media(self) -> dict[str, bytes]:
        blobs, media = self._step.resources.blobs, self._task.briefed and self._task.briefed.media

        def encoded(digest: str) -> bytes:
            return base64.b64encode(blobs.path(digest).read_bytes())

        return {m.digest: await in_thread(encoded, m.digest) for m in media or () if m.digest}

    async def _input(self) -> Any:
        if self._paused and self._paused.interrupts:
            answers = interrupts.answers_to(self._paused, self._step.view.record)
            if due := answers.keys() - self._progress.answered():
                return Command(resume={id: answers[id] for id in due})
        if self._progress.has_begun:
            return None
        shared = {key: self._code.shared[key] for key in self._code.shared if key in self._takes}
        messages = self._with_own_answers_marked(await self._messages())
        if self._task.answered_from:  # without its calls it would make them again
            last = max(n for n, message in enumerate(messages) if isinstance(message, AIMessage))
            messages[last:last] = await self._earlier_calls()
        return shared | {"messages": messages}

    def _with_own_answers_marked(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """Mark the team's earlier answers with who gave them, as they are marked under any host."""
        view, task = self._step.view, self._task
        works = {} if task.parent else view.inner_work.get(task.agent, {})
        runs = {(each.said, each.reply): each.run for each in view.history if each.run in works}
        marked = [*messages]
        for place, (said, reply) in enumerate(pairwise(messages), 1):
            if run := runs.get((said.text, reply.text)):
                mark = {"run": run, "status": "done"}
                name = works[run].holders[0]
                marked[place] = AIMessage(reply.content, name=name, response_metadata=mark)
        return marked

    async def _earlier_calls(self) -> list[BaseMessage]:
        """The calls and results that led to the answer that has been sent back."""
        if self._is_a_team:
            return []
        graph = self._graph.copy({"checkpointer": self._progress.as_at_last_answer()})
        state = await graph.aget_state({"configurable": {"thread_id": self._thread}})
        said = state.values.get("messages", ()) if isinstance(state.values, dict) else ()
        results = {each.tool_call_id: each for each in said if isinstance(each, ToolMessage)}
        return [
            message
            for turn in said
            if (ids := [call["id"] for call in getattr(turn, "tool_calls", ())])
            and results.keys() >= {*ids}
            for message in (turn, *(results[id] for id in ids))
        ]

    async def _messages(self) -> list[BaseMessage]:
        step = self._step
        prompt = build_prompt(step.view, step.task)
        if media := shown_in(prompt.messages, step.view, step.task, step.resources.blobs):
            whole = await in_thread(
                with_media, replace(prompt, media=media), "", ("images", "pdfs")
            )
            return [*whole[1:]]
        return [*prompt.messages[1:]]

    @property
    def _output(self) -> Any:
        output = self._streams.output
        return dict(output) if isinstance(output, BaseModel) else output

    def _update(self) -> list[tuple[str, Any]]:
        """The writes that take the shared keys from what the graph was given to what it gave."""
        output = self._output if isinstance(self._output, Mapping) else {}
        first = self._progress.first_input()
        return [
            (
                key,
                self._keys.write_between(key, first[key], output[key])
                if key in first
                else output[key],
            )
            for key in self._keys.channels.keys() & output.keys()
            if key not in first or not self._keys.is_same(output[key], as_plain(first[key]))
        ]

    async def _answer(self, outer: Outer) -> str:
        text = storable(_answer(self._output, quotes=not self._code.is_guarded))
        for record in outer.records:
            if record.status == "partial":  # the outer run's answer names what is missing
                text = text.replace(answer_of(record) or "", record.root.result or "")
        self._draft = text
        return await passed(self._code, text)

    async def _ask(self, outer: Outer) -> None:
        raised, of_tools = self._streams.interrupts.values(), self._checks.interrupts_of_tools
        async with self._step.journal.exclusive():
            self._progress.pause(
                interrupts={
                    question: each.id
                    for each in raised
                    for question in interrupts.ask(self._code, each, in_a_tool=each.id in of_tools)
                },
                reviews=[each.id for each in raised if interrupts.is_a_review(each)],
                team_runs=outer.earlier,
                missing=missing_from(outer.records),
            )

    def _keep_inner_runs(self, outer: Outer) -> None:
        """Journal the nested teams' runs, so the next attempt repeats none of their calls."""
        self._progress.go_back(outer.first_at, [*outer.begun, *outer.earlier], self._paused)


def _answer(output: Any, *, quotes: bool) -> str:
    """Return the answer in a graph's output. With `quotes`, an error may quote that output."""
    if isinstance(output, dict) and output.get("structured_response") is not None:
        return as_text(output["structured_response"])
    if not isinstance(output, dict) or not output.get("messages"):
        return as_text(output)
    (last,) = convert_to_messages(output["messages"][-1:])
    about = last.response_metadata
    if "run" in about and (status := about.get("status", "done")) not in ("done", "partial"):
        # It is another team's last word.
        said = str(last.text) if quotes else f"the run of its team is {status}"
        raise TaskEnded("stopped" if status == "stopped" else "failed", said, about.get("refusal"))
    if "run" in about or not (isinstance(last, AIMessage) and about):
        return str(last.text)
    reply = read_reply(last, Prompt([], Situation("", "", "", "")), ())  # it came from a model
    if reply.flaw:
        flaw = "was cut off" if reply.flaw == "cut_off" else "is a refusal"
        said = f": {one_line(reply.text, 200)}" if quotes else ""
        raise TaskEnded("failed", f"its graph's answer {flaw}{said}")
    return reply.text
