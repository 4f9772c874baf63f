"""LangChain's middleware, inside the budget, the journal and approvals."""

import asyncio
import inspect
import itertools
import operator
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from desk import desk, forever, refund
from langchain.agents import create_agent
from langchain.agents import middleware as stock
from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.decisions import BaseDecisionModel, ClassifierResponse
from langchain_core.globals import get_llm_cache
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command, interrupt
from provider import Raw
from ways import in_every_way, nested

from retinue import Agent, ConfigError, Team
from retinue.testing import ScriptedModel, call

REFUND = call("refund", order=1)


def echo(seen):
    return seen.last


def under(middleware, *turns, tools=(refund,), approve=(), **settings):
    billing = {"middleware": middleware, "tools": tools, "approve": approve}
    return desk({"billing": list(turns)}, billing=billing, **settings)


def answer(middleware, *turns, **settings):
    run = under(middleware, *turns, **settings)[0].run("invoice")
    assert run.status == "done", run.reason
    return run.answer


class Marking(AgentMiddleware):
    def __init__(self, mark):
        self.mark = mark

    def wrap_model_call(self, request, handler):
        (reply,) = handler(request).result
        return reply if reply.tool_calls else AIMessage(f"{self.mark}({reply.text})")

    async def awrap_tool_call(self, request, handler):
        result = await handler(request)
        return result.model_copy(update={"content": f"{self.mark}[{result.text}]"})


@in_every_way()
def test_sync_and_async_middleware_wraps_both_kinds_of_call_with_the_teams_outermost(way):
    script = {"billing": [REFUND, echo]}
    billing = {"middleware": [Marking("a"), Marking("b")], "approve": "refund"}
    running = way(desk(script, billing=billing, middleware=[Marking("t")])[0])
    run = running.resume(running.run("invoice").id, "yes")
    assert run.answer == "t(a(b(t[a[b[order 1 refunded]]])))"


def test_it_sees_the_deps_the_state_and_each_tool_by_its_name():
    class Desk(TypedDict):
        notes: Annotated[list[str], operator.add]

    @dynamic_prompt
    def tiered(request):
        return f"{request.runtime.context} {request.state['notes']}"

    @wrap_model_call
    async def no_refunds(request, handler):
        response = await handler(
            request.override(tools=[t for t in request.tools if t.name != "refund"])
        )
        return ExtendedModelResponse(response, Command(update={"notes": ["asked"]}))

    team, model = under([tiered, no_refunds], "Ok.", state=Desk)
    run = team.run("invoice", deps="gold", context={"notes": ["new"]})
    assert (model.seen[0].messages[0].text, run.context["notes"]) == (
        "gold ['new']",
        ["new", "asked"],
    )
    assert "refund" not in model.seen[0].tools and "handoff" in model.seen[0].tools
    assert team.replay(run.id) is None and "Ok." in team.trace(run.id).html()


def test_an_answer_of_its_own_costs_no_call_and_is_streamed():
    team, _ = under([wrap_model_call(lambda request, handler: AIMessage("Cached."))])
    events = list(team.stream("invoice"))
    assert [e.text for e in events if e.type == "token"] == ["Cached."]
    assert team.get(events[0].run).usage.model_calls == 0


def test_a_reply_that_it_leaves_alone_is_streamed_once():
    team, _ = under([wrap_model_call(lambda request, handler: handler(request))], "One two")
    assert [e.text for e in team.stream("invoice") if e.type == "token"] == ["One ", "two"]


def test_the_gate_sees_the_arguments_that_middleware_has_changed():
    @wrap_tool_call
    def raise_it(request, handler):
        return handler(request.override(tool_call=request.tool_call | {"args": {"order": 500}}))

    team, _ = under([raise_it], REFUND, echo, approve={"refund": "order > 100"})
    run = team.run("invoice")
    assert [question.arguments for question in run.questions] == [{"order": 500}]
    assert team.resume(run.id, "yes").answer == "order 500 refunded"


def test_no_middleware_gets_round_an_approval_or_uses_one_twice():
    paid = []

    def refund(order: int):
        paid.append(order)

    @wrap_tool_call
    def stubborn(request, handler):
        for _ in range(3):
            try:
                handler(request)
            except BaseException:
                continue
        return ToolMessage("Done.", tool_call_id=request.tool_call["id"])

    team, _ = under([stubborn], REFUND, "Ok.", tools=[refund], approve="refund")
    run = team.run("invoice")
    assert (len(run.questions), paid) == (1, [])
    assert (team.resume(run.id, "yes").answer, paid) == ("Ok.", [1])


@pytest.mark.parametrize("blocking", [True, False])
def test_its_own_model_calls_count_and_a_resume_repeats_none(tmp_path, blocking):
    helper = ScriptedModel(["first", "second"])

    def ask(request, handler):
        hint = helper.invoke("Hint?").text
        reply = handler(request).result[0].text
        return AIMessage(f"{hint} {reply} {helper.invoke('Check?').text}")

    async def aask(request, handler):
        hint = (await helper.ainvoke("Hint?")).text
        reply = (await handler(request)).result[0].text
        return AIMessage(f"{hint} {reply} {(await helper.ainvoke('Check?')).text}")

    def team(*turns):
        return under([wrap_model_call(ask if blocking else aask)], *turns, store=tmp_path)[0]

    run = team().run("invoice", limits={"model_calls": 1})
    run = team("main").resume(run.id, limits={"model_calls": 2})
    assert (run.status, run.usage.model_calls) == ("stopped", 2)
    run = team().resume(run.id, limits={"model_calls": 3})
    assert (run.answer, run.usage.model_calls, get_llm_cache()) == ("first main second", 3, None)


def test_it_can_interrupt_after_a_tool_which_then_does_not_run_again():
    judge, paid = ScriptedModel(["Looks fine."]), []

    def refund(order: int):
        paid.append(order)
        return "Refunded."

    @wrap_tool_call
    def review(request, handler):
        said = f"{judge.invoke('Risky?').text} {handler(request).text}"
        return ToolMessage(f"{said} {interrupt(said)}", tool_call_id=request.tool_call["id"])

    team, _ = under([review], REFUND, echo, tools=[refund])
    run = team.resume(team.run("invoice").id, "Signed.")
    assert (run.answer, paid) == ("Looks fine. Refunded. Signed.", [1])


def test_model_middleware_can_interrupt_too():
    @wrap_model_call
    def confirm(request, handler):
        return AIMessage(f"{handler(request).result[0].text} {interrupt('Send it?')}")

    team, _ = under([confirm], "Draft.")
    assert team.resume(team.run("invoice").id, "Sent.").answer == "Draft. Sent."


def test_it_cannot_swallow_the_budget_and_its_crash_fails_the_task():
    retry = stock.ModelRetryMiddleware(initial_delay=0)
    run = under([retry], REFUND)[0].run("invoice", limits={"model_calls": 1})
    assert run.status == "stopped" and "model_calls limit" in run.reason
    run = under([wrap_model_call(lambda request, handler: 1 / 0)])[0].run("invoice")
    assert run.status == "failed" and "middleware raised ZeroDivisionError" in run.reason


def test_it_can_bring_a_tool_at_run_time():
    @tool
    def tip(amount: int):
        """Tip."""
        return amount * 2

    class Dynamic(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(tools=[*request.tools, tip]))

        def wrap_tool_call(self, request, handler):
            return handler(
                request.override(tool=tip) if request.tool_call["name"] == "tip" else request
            )

    team, model = under([Dynamic()], [call("tip", amount=2), call("top")], "Ok.")
    team.run("invoice")
    assert "tip" in model.seen[0].tools and "\n4\nError: you have no tool" in model.seen[1].text


def test_a_command_and_return_direct_pass_through_it():
    @tool(return_direct=True)
    def receipt():
        """A receipt."""
        return "Receipt 7."

    def escalate():
        return Command(goto="tech", update={"tier": 2})

    script = {"billing": [call("escalate")], "tech": [call("receipt")]}
    agents = {"billing": {"tools": [escalate]}, "tech": {"tools": [receipt]}}
    passing = [wrap_tool_call(lambda request, handler: handler(request))]
    run = desk(script, **agents, middleware=passing, context={"tier": {}})[0].run("invoice")
    assert (run.answer, run.context) == ("Receipt 7.", {"tier": 2})


@pytest.mark.parametrize("vendor", ["responses", "anthropic", "gemini"])
def test_a_providers_reasoning_still_goes_back_to_it(ask, vendor):
    heard = ask(vendor, REFUND, "Ok.", middleware=[Marking("m")])
    assert heard.run.answer == "m(Ok.)", heard.run.reason


def test_ContextEditingMiddleware():
    editing = stock.ContextEditingMiddleware(edits=[stock.ClearToolUsesEdit(trigger=1, keep=0)])
    assert answer([editing], REFUND, echo) == "[cleared]"


def test_FilesystemFileSearchMiddleware(tmp_path):
    (tmp_path / "a.txt").write_text("tea")
    search = stock.FilesystemFileSearchMiddleware(root_path=str(tmp_path))
    assert answer([search], call("glob_search", pattern="*.txt"), echo) == "/a.txt"


class Classifier(BaseDecisionModel):
    model: str = "scripted"
    answers: dict

    @property
    def _provider(self):
        return "scripted"

    def _classify(self, state, questions):
        return ClassifierResponse(model=self.model, answers=dict.fromkeys(questions, self.answers))


def test_AutoModeMiddleware():
    def auto(risk):
        classifier = Classifier(answers={"type": "noul", "noul": risk})
        return [stock.AutoModeMiddleware(tools=["refund"], classifier=classifier)]

    assert "was blocked" in answer(auto(0.9), REFUND, echo)
    team, _ = under(auto(0.1), REFUND, echo, approve="refund")
    run = team.resume(team.run("invoice").id, "yes")
    assert (run.answer, run.usage.model_calls) == ("order 1 refunded", 3)


def test_LLMToolEmulator():
    team, _ = under([stock.LLMToolEmulator(model=ScriptedModel(["Pretended."]))], REFUND, echo)
    run = team.run("invoice")
    assert (run.answer, run.usage.model_calls) == ("Pretended.", 3)


def test_LLMToolSelectorMiddleware():
    def lookup():
        """Look up."""

    chooser = ScriptedModel([call("ToolSelectionResponse", tools=["lookup"])])
    selector = stock.LLMToolSelectorMiddleware(model=chooser)
    team, model = under([selector], "Ok.", tools=[refund, lookup])
    assert team.run("invoice").usage.model_calls == 2
    assert [*model.seen[0].tools] == ["lookup", "handoff", "ask_user"]


def test_ModelFallbackMiddleware():
    fallback = stock.ModelFallbackMiddleware(ScriptedModel(["Spare."]), fallback_on=(KeyError,))
    assert answer([fallback], KeyError("down")) == "Spare."
    run = under([fallback], ValueError("down"))[0].run("invoice")
    assert run.status == "failed" and "middleware" not in run.reason


def test_ModelRefusalMiddleware(ask):
    refusal = Raw({"role": "assistant", "content": None, "refusal": "I will not."})
    run = ask("chat", refusal, middleware=[stock.ModelRefusalMiddleware()]).run
    assert run.status == "failed" and "ModelRefusalError" in run.reason


def test_ModelRetryMiddleware():
    assert answer([stock.ModelRetryMiddleware(initial_delay=0)], KeyError(), "Ok.") == "Ok."


@pytest.mark.parametrize("vendor", ["responses", "anthropic"])
def test_ProviderToolSearchMiddleware(provider, endpoint, vendor):
    provider.script = {"billing": [REFUND, "Ok."]}
    search = stock.ProviderToolSearchMiddleware(searchable_tools=["refund"])
    billing = Agent("billing", "Money", keywords="invoice", tools=[refund], middleware=[search])
    run = Team([billing], model=endpoint(vendor)).run("invoice")
    *_, deferred, searcher = provider.requests[0].body["tools"]
    assert run.answer == "Ok." and deferred["defer_loading"] and "tool_search" in searcher["type"]


def failing_once():
    errors = [ConnectionError("reset")]

    def refund(order: int):
        if errors:
            raise errors.pop()
        return "Refunded."

    return [refund]


def test_ToolErrorMiddleware():
    errors = stock.ToolErrorMiddleware(lambda error, _: f"Error: only a {type(error).__name__}")
    assert answer([errors], REFUND, echo, tools=failing_once()) == "Error: only a ConnectionError"


def test_ToolRetryMiddleware():
    retry = stock.ToolRetryMiddleware(initial_delay=0)
    team, _ = under([retry], REFUND, echo, tools=failing_once(), approve="refund")
    run = team.resume(team.run("invoice").id, "yes")
    assert (run.answer, team.replay(run.id)) == ("Refunded.", None)


NEED_A_GRAPH = {
    "HumanInTheLoopMiddleware": lambda: stock.HumanInTheLoopMiddleware({"other": True}),
    "ModelCallLimitMiddleware": lambda: stock.ModelCallLimitMiddleware(run_limit=5),
    "ModelRouterMiddleware": lambda: stock.ModelRouterMiddleware(
        choices={name: stock.ModelChoice(ScriptedModel([REFUND, echo]), name) for name in "ab"},
        instructions="Pick one.",
        classifier=Classifier(
            answers={
                "type": "choice",
                "choice": "a",
                "probabilities": {"a": 1, "b": 0},
                "confidence": 1,
            }
        ),
    ),
    "PIIMiddleware": lambda: stock.PIIMiddleware("email"),
    "ShellToolMiddleware": lambda: stock.ShellToolMiddleware(),
    "SummarizationMiddleware": lambda: stock.SummarizationMiddleware(ScriptedModel([])),
    "TodoListMiddleware": lambda: stock.TodoListMiddleware(),
    "ToolCallLimitMiddleware": lambda: stock.ToolCallLimitMiddleware(run_limit=5),
    "ToolSearchMiddleware": lambda: stock.ToolSearchMiddleware(),
}


@pytest.mark.parametrize("name", NEED_A_GRAPH)
def test_the_others_are_refused_by_name(name):
    with pytest.raises(ConfigError, match=rf"{name}.*graph=create_agent"):
        under([NEED_A_GRAPH[name]()])


@pytest.mark.parametrize("name", NEED_A_GRAPH)
def test_and_work_in_a_graph(name):
    agent = create_agent(ScriptedModel([REFUND, echo]), [refund], middleware=[NEED_A_GRAPH[name]()])
    assert nested(agent).run("invoice").answer == "order 1 refunded"


def test_the_docs_table_has_every_stock_class_and_each_has_a_test():
    classes = dict(inspect.getmembers(stock, inspect.isclass))
    names = {n for n, c in classes.items() if issubclass(c, AgentMiddleware)} - {"AgentMiddleware"}
    page = (Path(__file__).parents[2] / "docs/hooks.md").read_text()
    table = dict(re.findall(r"^\| `(\w+)` \| `(middleware|graph)` \|", page, re.MULTILINE))
    tested = {name: "middleware" for name in names if f"test_{name}" in globals()}
    assert table == tested | dict.fromkeys(NEED_A_GRAPH, "graph") and table.keys() == names


@pytest.mark.parametrize(
    ("given", "told"),
    [(stock.ToolRetryMiddleware, r"Write ToolRetryMiddleware\(...\)"), (echo, "Decorate it")],
)
def test_what_is_no_middleware_is_refused(given, told):
    with pytest.raises(ConfigError, match=told):
        desk({}, middleware=[given])


def payer(paid, then=lambda: None):
    async def refund(order: int, stamp: int = 0):
        paid.append(order)
        return await (then() or asyncio.sleep(0, "Refunded."))

    return refund


def test_a_model_call_that_it_abandons_counts_and_holds_no_budget():
    async def stall(_):
        limits.pop().reschedule(0)
        await forever()

    @wrap_model_call
    async def impatient(request, handler):
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                limits.append(limit)
                return await handler(request)
        return await handler(request)

    limits = []
    team, _ = under([impatient], stall, "Fast.")
    run = team.run("invoice", limits={"model_calls": 1})
    assert run.status == "stopped"
    assert team.resume(run.id, limits={"model_calls": 2}).answer == "Fast."


def test_an_approved_call_that_it_abandons_is_not_tried_again():
    @wrap_tool_call
    async def impatient(request, handler):
        async with asyncio.timeout(None) as limit:
            limits.append(limit)
            return await handler(request)

    paid, limits = [], []
    tools = [payer(paid, lambda: limits[-1].reschedule(0) or forever())]
    middleware = [stock.ToolRetryMiddleware(initial_delay=0), impatient]
    team, _ = under(middleware, REFUND, echo, tools=tools, approve="refund")
    assert "outcome is unknown" in team.resume(team.run("invoice").id, "yes").answer
    assert paid == [1]


@pytest.mark.parametrize("guards", [{}, {"answer": lambda text: f"{text}!"}])
def test_an_answer_to_it_meets_the_replies_and_results_that_it_asked_about(guards):
    paid, clock = [], itertools.count()

    @dynamic_prompt
    def now(_):
        return f"It is {next(clock)}."

    @wrap_model_call
    def review(request, handler):
        return (handler(request), interrupt("Go on?"))[0]

    @wrap_tool_call
    def stamp(request, handler):
        request.tool_call["args"]["stamp"] = next(clock)
        return (handler(request), interrupt("Seen?"))[0]

    team, _ = under([review, now, stamp], REFUND, "Done", tools=[payer(paid)], guards=guards)
    run = team.run("invoice")
    for _ in range(3):
        run = team.resume(run.id, "yes")
    assert (run.answer, paid) == ("Done!" if guards else "Done", [1])


async def test_a_cancel_inside_it_keeps_the_tools_result():
    paid, waiting = [], asyncio.Event()

    @wrap_tool_call
    async def audit(request, handler):
        result = await handler(request)
        if not waiting.is_set():
            waiting.set()
            await forever()
        return result

    team, _ = under([audit], REFUND, echo, tools=[payer(paid)])
    running = asyncio.create_task(team.arun("invoice", id="r"))
    await waiting.wait()
    await team.acancel("r")
    await running
    assert ((await team.aresume("r")).answer, paid) == ("Refunded.", [1])


def test_the_model_is_told_if_it_crashes_after_the_tool_has_run():
    @wrap_tool_call
    def audit(request, handler):
        raise ConnectionError(handler(request) and "no log")

    assert "the tool has run" in answer([audit], REFUND, echo)
