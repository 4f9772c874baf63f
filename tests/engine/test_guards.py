"""Guards pass, replace or refuse requests and answers, and nothing gets round them."""

import base64
import re

import pytest
from desk import desk, seen_by, statuses
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from serving import served
from ways import in_every_way, nested

from retinue import Agent, Caller, ConfigError, InputError, Refused, Team
from retinue.testing import ScriptedModel, ask_user, call, delegate

CARD = "4111222233334444"
THREAD = {"configurable": {"thread_id": "t"}}


def mask(text):
    return re.sub(r"\d{16}", "[card]", text)


async def refuse(text):
    if CARD in text:
        raise Refused("No card numbers, please.")


def crash(text):
    return int(text) if CARD in text else None


def card():
    """The card on file."""
    return CARD


def echo(seen):
    return seen.last


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode(
        "latin1"
    )


def everything_in(events):
    """With what a graph has saved, decoded."""
    saved = [base64.b64decode(e.snapshot.partition(":")[2]) for e in events if hasattr(e, "gaps")]
    return f"{events}{saved}"


@in_every_way()
def test_requests_and_answers_are_replaced(way):
    script = {"billing": [ask_user("Which?"), f"It is {CARD}."]}
    team, model = desk(script, guards={"request": mask, "answer": [mask, str.upper]})
    running = way(team)
    run = running.resume(running.run(f"invoice {CARD}").id, f"card {CARD}")
    assert run.answer == "IT IS [CARD]."
    assert CARD not in model.seen[-1].text and model.seen[-1].text.count("[card]") == 2


@in_every_way()
@pytest.mark.parametrize("kind", ["request", "answer"])
def test_a_refusal_stops_the_run_and_is_its_answer(way, kind):
    team, model = desk({"billing": [CARD]}, guards={kind: refuse})
    run = way(team).run(f"invoice {CARD}")
    assert (run.status, run.answer) == ("stopped", "No card numbers, please.")
    assert len(model.seen) == (kind == "answer")


@in_every_way()
def test_a_refused_answer_to_a_question_stops_the_run(way):
    running = way(desk({"billing": [ask_user("Which?")]}, guards={"request": refuse})[0])
    run = running.resume(running.run("invoice").id, CARD)
    assert (run.status, run.answer) == ("stopped", "No card numbers, please.")


def test_after_that_a_resume_asks_again_but_a_refused_request_stays_refused():
    team, _ = desk({"billing": [ask_user("Which?"), echo]}, guards={"request": refuse})
    run = team.resume(team.resume(team.run("invoice").id, CARD).id)
    assert "The red one" in team.resume(run.id, "The red one").answer
    assert team.resume(team.run(f"invoice {CARD}").id).answer == "No card numbers, please."


@pytest.mark.parametrize("guard", [mask, refuse, crash, lambda text: CARD in text or None])
def test_a_users_text_is_never_stored_or_queued_unguarded(tmp_path, guard):
    script = {"billing": lambda seen: "Ok." if len(seen.messages) > 2 else ask_user("Which?")}
    team, _ = desk(script, guards={"request": guard}, store=tmp_path)
    with served(team) as server:
        for way in (team, server.client):
            way.run(f"invoice {CARD}")
            way.resume(way.run("invoice").id, CARD)
    assert CARD not in stored(tmp_path)


def test_a_hosts_checkpoints_and_later_turns_never_hold_it():
    team, model = desk({"billing": lambda _: "Ok."}, guards={"request": mask})
    graph = team.compile(checkpointer=(saver := InMemorySaver()))
    graph.invoke({"messages": [("user", [{"type": "text", "text": f"invoice {CARD}"}])]}, THREAD)
    graph.update_state(THREAD, {"messages": [("user", CARD), ("ai", "Noted.")]})
    graph.invoke({"messages": "invoice"}, THREAD)
    assert model.seen[-1].text.count("[card]") == 2 and CARD not in str([*saver.list(None)])


def test_a_schedule_whose_request_is_refused_is_not_made(tmp_path):
    team, _ = desk({}, guards={"request": refuse}, store=tmp_path)
    with served(team) as server, pytest.raises(InputError, match="No card numbers"):
        server.client.schedule("daily", f"invoice {CARD}", cron="0 9 * * *")


@wrap_model_call
def passing_on(request, handler):
    return handler(request)


def leaky(kind, guard):
    """A team whose agent of that kind says the number, beside a call and in its answer."""
    beside = AIMessage(
        f"<think>{CARD}</think>Is it {CARD}?", tool_calls=[call("look") | {"id": "1"}]
    )
    turns, guards = [beside, f"It is {CARD}."], {"answer": guard}

    def look():
        """Look."""
        return "Found."

    if kind == "direct":
        direct = tool(card, return_direct=True)
        return desk({"billing": [call("card")]}, billing={"tools": [direct], "guards": guards})[0]
    if kind == "graph":
        agent = create_agent(ScriptedModel([call("look"), turns[1]]), [look])
        return nested(agent, guards=guards)
    if kind == "team":
        inner = desk({"billing": [call("look"), turns[1]]}, billing={"tools": [look]})[0]
        return nested(inner, guards=guards)
    middleware = [passing_on] if kind == "middleware" else []
    billing = {"tools": [look], "guards": guards, "middleware": middleware}
    return desk({"billing": turns}, billing=billing)[0]


KINDS = pytest.mark.parametrize("kind", ["model", "middleware", "direct", "graph", "team"])


@KINDS
@pytest.mark.parametrize("guard", [mask, refuse, crash])
def test_no_event_holds_what_an_answer_guard_has_not_passed(kind, guard):
    team = leaky(kind, guard)
    events = list(team.stream("invoice"))
    run = team.get(events[0].run)
    assert CARD not in everything_in(events) + run.model_dump_json()
    assert run.status == ("done" if guard is mask else "stopped") and run.usage.model_calls
    streamed = "".join(event.text for event in events if event.type == "token")
    assert streamed == (run.answer if guard is mask else "")


@pytest.mark.parametrize("kind", ["model", "middleware", "graph", "team"])
async def test_nor_does_any_stream_of_a_host(kind):
    request, modes = {"messages": "invoice"}, ["messages", "updates", "custom", "debug"]
    chunks = leaky(kind, mask).graph.astream(request, stream_mode=modes, subgraphs=True)
    heard = str([chunk async for chunk in chunks])
    heard += str([event async for event in leaky(kind, mask).graph.astream_events(request)])
    assert "[card]" in heard and CARD not in heard


def test_nor_the_work_so_far_of_a_run_that_stops_nor_the_note_of_a_partial_one():
    billing = {"tools": [card]}
    team, _ = desk({"billing": [call("card")]}, billing=billing, guards={"answer": mask})
    run = team.run("invoice", limits={"model_calls": 1})
    assert (run.status, run.answer) == ("stopped", None)
    script = {"supervisor": [delegate(("a", "billing", CARD)), "Sorry."], "a": [ValueError(CARD)]}
    run = desk(script, guards={"answer": mask})[0].run("Go")
    assert run.status == "partial" and CARD not in run.answer + run.reason


def test_an_agents_own_guards_hold_only_for_it_and_stop_only_its_task():
    plan = delegate(("a", "billing", f"Check {CARD}"), ("b", "tech", f"Fix {CARD}"))
    script = {"supervisor": [plan, echo], "a": ["A"]}
    billing, tech = {"guards": {"request": mask}}, {"guards": {"request": refuse}}
    team, model = desk(script, billing=billing, tech=tech)
    run = team.run(f"Both, for {CARD}")
    assert statuses(run) == {"a": "done", "b": "stopped"} and "No card numbers" in run.answer
    assert CARD not in seen_by(model, "a")[0].text and team.replay(run.id) is None


def test_an_agent_that_is_created_has_its_creators_guards():
    made = call("add_agent", name="aide", description="Helps", instructions="Help", tools=[])
    script = {"billing": [made, delegate(("a", "aide", "Go")), "Done."], "a": [CARD]}
    team, _ = desk(script, billing={"tools": "add_agent", "guards": {"answer": mask}})
    assert team.run("invoice").tasks[1].result == "[card]"


def test_a_guard_can_ask_who_is_calling():
    def sign(text, caller: Caller):
        return f"{text} {caller.user} {caller.deps}"

    team, _ = desk({"billing": [echo]}, guards={"request": sign, "answer": sign})
    assert team.run("invoice", user="ana", deps="EU").answer == "invoice ana EU ana EU"


def test_a_typed_answer_is_made_of_the_guarded_text_and_a_guarded_run_replays():
    team, _ = desk({"billing": [f'["{CARD}"]']}, guards={"answer": mask})
    run = team.run("invoice", result_type=list[str])
    assert (run.data, team.replay(run.id)) == (["[card]"], None)
    team, _ = desk({"billing": [CARD]}, guards={"answer": refuse})
    assert team.replay(team.run("invoice").id) is None


@pytest.mark.parametrize("guards", [{"answers": [mask]}, {"answer": "mask"}, [mask]])
def test_guards_that_would_not_hold_are_refused(guards):
    with pytest.raises(ConfigError):
        Team([Agent("a", "A")], model=ScriptedModel([]), guards=guards)


HOOKS = """
from langchain.agents.middleware import dynamic_prompt

def shout(text): return text.upper()
def deps(caller): return {"tier": "gold"}
def instructions(caller): return f"The tier is {caller.deps['tier']}."

@dynamic_prompt
def polite(request): return request.system_prompt + " Be polite."
"""
TEAM = """
deps: hooks:deps
guards: {answer: hooks:shout}
agents:
  - name: a
    description: A
    keywords: hello
    instructions: {from: hooks:instructions}
    middleware: [hooks:polite]
"""


def test_a_team_file_names_hooks_for_the_command_line(retinue, provider, tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    (tmp_path / "team.yaml").write_text(TEAM)
    provider.script = {"a": [lambda request: request.messages[0]["content"]]}
    assert "THE TIER IS GOLD. BE POLITE." in retinue("run", "hello").out


@in_every_way()
def test_an_instructions_function_is_called_once_for_each_task(way):
    calls = []

    async def instructions(caller):
        calls.append(caller.task)
        return f"You serve {caller.user}."

    script = {"billing": [ask_user("Which?"), lambda seen: seen.messages[0].text]}
    running = way(desk(script, billing={"instructions": instructions})[0])
    run = running.resume(running.run("invoice", user="ana").id, "That")
    assert "You serve ana." in run.answer and calls == ["root"]


@pytest.mark.parametrize("function", [lambda _: 1 / 0, lambda _: None])
def test_an_instructions_function_that_gives_no_text_fails_its_task(function):
    run = desk({}, billing={"instructions": function})[0].run("invoice")
    assert run.status == "failed" and "instructions' function" in run.reason


@pytest.mark.parametrize("hidden", ["\\n4111222233334444", "\\u0034111222233334444"])
def test_no_escape_in_a_typed_answer_hides_a_text_from_its_guard(hidden):
    guards = {"answer": lambda text: re.sub(r"\b\d{16}\b", "****", text)}
    team, _ = desk({"billing": [f'["\\"{hidden}\\\\"]']}, guards=guards)
    (said,) = team.run("invoice", result_type=list[str]).data
    assert said.replace("\n", "") == '"****\\'


def test_a_json_answer_keeps_its_shape_under_a_request_guard():
    def wait():
        return interrupt("Paid?")

    guards = {"request": lambda text: "<" + re.sub(r"\d{16}", "****", text) + ">"}
    script = {"billing": [call("wait"), lambda seen: seen.last]}
    team, _ = desk(script, billing={"tools": [wait]}, guards=guards)
    run = team.resume(team.run("invoice").id, {"a": [False, 7, "x", 4111222233334444]})
    assert run.answer == '{"a": [false, 7, "<x>", "<****>"]}'
