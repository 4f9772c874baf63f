"""What fits in the model's window is whole. What does not is marked, and can be read."""

import json
import random
import re

import pytest
from desk import desk, seen_by, task
from engines import on_both_engines
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from retinue import Agent, Endpoint, Plan, Subtask, Team
from retinue.models.connection import Connections, window_of
from retinue.testing import ScriptedModel, ask_user, call, delegate, handoff

POINTER = re.compile(r'read_result\(id="([^"]+)", offset=(\d+)\)')
CONTRACT = "".join(f"Clause {n:04} binds both sides.\n" for n in range(480)) + "The fee is 7 euros."
TEST_LOG = "".join(f"tests/test_{n:04}.py PASSED\n" for n in range(700)) + "699 passed, 1 failed"


def lines(size, name="line"):
    return "".join(f"{name} {n:08}\n" for n in range(size // (len(name) + 10)))


def dump(size: int, name: str = "line") -> str:
    return lines(size, name)


def in_window(window, script, billing=(), **settings):
    model = ScriptedModel(script)
    agents = [
        Agent("billing", "Invoices", **{"tools": [dump], "keywords": "invoice", **dict(billing)}),
        Agent("tech", "Bugs"),
    ]
    return Team(agents, model=Endpoint(model, window=window), **settings), model


def tokens(seen):
    """At three characters for a token."""
    calls = [m.tool_calls for m in seen.messages if isinstance(m, AIMessage)]
    return len(seen.text + json.dumps([calls, seen.tools])) // 3


class Reader:
    """Follows the first mark that it sees after some text, to the end of what that points to."""

    def __init__(self, after=""):
        self.after, self.pages = after, None

    def __call__(self, seen):
        if self.pages is None:
            self.pages = []
            id, offset = POINTER.search(seen.text, seen.text.index(self.after)).groups()
            self.offset = int(offset)
        elif more := re.fullmatch(r"(?s)(.*)\n\[[\d,]+ more characters: (.*)\]", seen.last):
            self.pages.append(more[1])
            id, offset = POINTER.fullmatch(more[2]).groups()
        else:
            self.pages.append(seen.last)
            return "Read."
        return call("read_result", id=id, offset=int(offset))

    @property
    def text(self):
        return "".join(self.pages)


def then(turns, reader):
    return lambda seen: turns.pop(0) if turns else reader(seen)


async def test_the_window_is_the_endpoints_or_the_profiles_and_a_pool_has_its_smallest():
    plain, profiled = ScriptedModel([]), ScriptedModel([])
    profiled.profile = {"max_input_tokens": 32_000}
    for model, window in [
        (plain, 128_000),
        (profiled, 32_000),
        (profiled.bind(temperature=0), 32_000),
        ({"model": profiled, "window": 64_000}, 64_000),
        ([plain, profiled], 32_000),
        ("local", 8_192),
        ("openai:a-model-with-no-key", 128_000),
    ]:
        assert await window_of(Connections().pool(model)) == window


async def test_a_named_model_has_the_window_of_its_profile(provider):
    assert await window_of(Connections().pool("openai:gpt-5.1")) == 272_000


def test_results_that_fit_are_whole():
    turns = [call("dump", size=30_000, name="one"), call("dump", size=30_000, name="two"), "Ok"]
    team, model = in_window(None, {"billing": turns})
    team.run("invoice")
    last = model.seen[-1]
    assert lines(30_000, "one") in last.text and last.last == lines(30_000, "two")
    assert "read_result" not in last.tools


@on_both_engines
@pytest.mark.parametrize("instructions", ["", "Be kind. " * 1200], ids=["roomy", "crowded"])
def test_paging_reaches_every_character_once(instructions):
    reader = Reader()
    script = {"billing": then([call("dump", size=60_000)], reader), "summariser": lambda _: "So."}
    team, model = in_window(8_000, script, {"instructions": instructions})
    assert team.run("invoice").answer == "Read."
    assert reader.text == lines(60_000)[reader.offset :]
    assert model.seen[1].last.startswith(lines(60_000)[: reader.offset] + "\n[")
    assert max(map(tokens, model.seen)) < 8_000


@pytest.mark.parametrize("side", ["request", "answer"])
def test_a_contract_earlier_in_the_thread_is_whole_while_there_is_room(side):
    request, answer = (CONTRACT, "Noted.") if side == "request" else ("Draft it", CONTRACT)
    for window in (None, 4_000):
        reader = Reader() if window else lambda _: "Seven."
        script = {"billing": then([answer], reader), "summariser": lambda _: "So."}
        team, model = in_window(window, script)
        team.run(f"invoice {request}", thread="t")
        team.run("What is the fee on that invoice?", thread="t")
        asked = model.seen[1]
        assert (CONTRACT in asked.text) == (window is None)
    whole = f"invoice {CONTRACT}" if side == "request" else CONTRACT
    assert "Clause 0000" in asked.text and "The fee is 7 euros." in asked.text
    assert "read_result" in asked.tools and reader.text == whole[reader.offset :]


def checking(window, turns, checker, tools):
    team, model = in_window(window, {"billing": turns, "checker": checker}, {"tools": tools})
    plan = Plan([Subtask("a", "billing", "Mend it", checklist="All tests pass")])
    return task(team.run("Go", plan=plan), "a"), seen_by(model, "checker")


def run_tests() -> str:
    return TEST_LOG


@on_both_engines
@pytest.mark.parametrize("window", [None, 4_000])
def test_the_checker_sees_how_a_long_test_log_ends(window):
    _, (case,) = checking(
        window, [call("run_tests"), "Done."], [call("verdict", unmet=[])], [run_tests]
    )
    assert "test_0000.py" in case.last and "699 passed, 1 failed" in case.last
    assert (TEST_LOG in case.last) if window is None else ("characters left out]" in case.last)
    assert tokens(case) < (window or 128_000)


def test_a_checkers_prompt_that_is_too_long_is_shortened():
    def checker(seen):
        return ContextOverflowError() if len(seen.text) > 12_000 else call("verdict", unmet=[])

    done, cases = checking(None, [call("run_tests"), "Done."], checker, [run_tests])
    assert done.status == "done" and len(cases) == 2 and "1 failed" in cases[-1].last


@pytest.mark.parametrize("window", [None, 4_000])
def test_the_checker_sees_every_call_or_how_many_it_does_not(window):
    calls = [call("dump", size=100, name=f"n{n}") for n in range(250)]
    _, (case,) = checking(window, [calls, "Done."], [call("verdict", unmet=[])], [dump])
    hidden = sum(map(int, re.findall(r"\[(\d+) more calls not shown\]", case.last)))
    assert case.last.count("\ndump(") + hidden == 250 and bool(hidden) == bool(window)
    assert '"n0"' in case.last and '"n249"' in case.last


@on_both_engines
@pytest.mark.parametrize("window", [None, 8_000])
def test_a_handoff_carries_every_finding_or_a_way_to_read_them(window):
    calls = [call("dump", size=300, name=f"n{n}") for n in range(60)]
    reader = Reader("more findings not shown") if window else "Read."
    script = {"billing": [calls, handoff("tech", "Yours")], "tech": reader}
    team, model = in_window(window, script | {"summariser": lambda _: "So."})
    assert team.run("invoice").answer == "Read."
    found = reader.text if window else model.seen[-1].last
    assert all(lines(300, f"n{n}").strip() in found for n in range(60))


def test_messages_that_do_not_fit_can_be_read():
    def publish(_):
        for n in range(100):
            team.publish("live", "news", lines(300, f"m{n}"))
        return call("dump", size=20)

    reader = Reader("more messages not shown")
    turns = iter([publish])
    script = {"billing": lambda seen: next(turns, reader)(seen), "summariser": lambda _: "So."}
    team, _ = in_window(8_000, script, {"subscribes": "news"})
    assert team.run("invoice", id="live").answer == "Read."
    assert all(lines(300, f"m{n}") in reader.text for n in range(100))


def test_a_context_value_is_whole_or_says_how_to_read_it():
    for size, whole in ((10_000, True), (90_000, False)):
        team, model = desk({"billing": ["Ok"]}, context={"notes": {}})
        team.run("invoice", context={"notes": "word " * (size // 5) + "END"})
        shown = model.seen[0].last
        assert 'END"' in shown and ('read_context(key="notes")' not in shown) == whole


@pytest.mark.parametrize(
    ("summary", "marked"),
    [
        (AIMessage("They agr", response_metadata={"finish_reason": "length"}), "was cut off here]"),
        (lines(50_000), 'left out: read_result(id="thread:summary"'),
    ],
    ids=["cut off", "overlong"],
)
def test_a_flawed_summary_is_marked_and_the_thread_can_still_be_read(summary, marked):
    reader = Reader()
    script = {"billing": then([CONTRACT] * 5, reader), "summariser": [summary]}
    team, model = desk(script)
    for number in range(6):
        team.run(f"invoice {number}", thread="t")
    assert marked in model.seen[-1].text and reader.text.count(CONTRACT) == 5


@on_both_engines
def test_a_plan_with_a_failure_ends_by_saying_how_to_redo_it():
    plans = [delegate(("a", "tech", "One"), ("b", "tech", "Two")), delegate(("c", "tech", "Redo"))]
    team, model = desk(
        {"supervisor": [*plans, "Done."], "a": [ValueError("no")], "tech": lambda _: "Ok"}
    )
    team.run("Go")
    _, failed, mended = seen_by(model, "supervisor")
    assert failed.last.endswith("should name its id under `replaces`.")
    assert "replaces" not in mended.last


def test_a_typed_result_reaches_its_dependent_in_whole_fields():
    rows = json.dumps([{"id": n, "total": 123456789012.39} for n in range(3000)])
    team, model = desk({"billing": [rows], "tech": ["Ok"]})
    team.run("Go", plan=Plan.sequence(("billing", "List"), ("tech", "Check")))
    shown = model.seen[-1].last.partition("[billing]\n")[2].partition("\n\nYour task")[0]
    head, _, tail = shown.split("\n")
    assert len(shown) <= 40_000 and json.loads(head + tail)[-1]["id"] == 2999


def test_a_guest_gets_marks_but_no_advice_to_call_a_tool_that_it_lacks():
    got = []

    def reply(state):
        got.append(state["messages"][-1].text)
        return {"messages": [AIMessage("Ok")]}

    graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile()
    agents = [Agent("billing", "Invoices"), Agent("guest", "Visits", graph=graph)]
    team = Team(agents, model=Endpoint(ScriptedModel([lines(90_000)]), window=2_000))
    team.run("Go", plan=Plan.sequence(("billing", "List"), ("guest", "Check")))
    assert len(got[0]) > 39_000 and "characters left out]" in got[0] and "read_result" not in got[0]


def test_a_resumed_run_takes_its_new_models_window_and_replays_with_both(tmp_path):
    first = {"billing": [call("dump", size=30_000), ask_user("Go on?")]}
    team, model = in_window(8_000, first, store=tmp_path)
    team.run("invoice", id="r")
    assert lines(30_000) not in model.seen[-1].text
    team, model = in_window(None, {"billing": ["Ok"]}, store=tmp_path)
    assert team.resume("r", "Yes").answer == "Ok" and lines(30_000) in model.seen[-1].text
    assert in_window(2_000, {}, store=tmp_path)[0].replay("r") is None


@pytest.mark.parametrize("seed", range(6))
def test_every_prompt_of_a_large_job_stays_inside_a_small_window(seed):
    rng, window = random.Random(seed), [4_000, 8_000, 32_000][seed % 3]

    def size():
        return rng.choice([30, 900, 9_000, 70_000])

    def note(text: str) -> str:
        return "Noted."

    def work(seen):
        if rng.random() < 0.25:
            return lines(size()) if rng.random() < 0.8 else ValueError(lines(size()))
        if rng.random() < 0.3:
            return call("note", text=lines(size(), '"quoted"'))
        return [call("dump", size=size() + n) for n in range(rng.choice([1, 1, 3, 80]))]

    def plan(_):
        parts = [(f"t{n}", "tech", lines(size())) for n in range(rng.choice([2, 60]))]
        last = {"id": "z", "agent": "billing", "task": lines(size()), "checklist": ["It is right"]}
        return delegate(*parts, last | {"needs": [part[0] for part in parts]})

    script = {
        "supervisor": [turn for _ in range(4) for turn in (plan, lambda _: lines(size()))],
        "billing": work,
        "tech": lambda _: lines(size()),
        "checker": lambda _: call("verdict", unmet=[]),
        "summariser": lambda _: lines(size()),
    }
    team, model = in_window(window, script, {"tools": [dump, note], "keywords": []})
    for _ in range(4):
        assert team.run(lines(size()), thread="t").status != "failed"
    assert window // 2 < max(map(tokens, model.seen)) < window * 0.9
    for seen in model.seen:
        made = [c["id"] for m in seen.messages if isinstance(m, AIMessage) for c in m.tool_calls]
        assert made == [m.tool_call_id for m in seen.messages if m.type == "tool"]


def test_a_nested_team_is_given_no_more_than_a_request_may_hold():
    inner, model = desk({"*": lambda _: "Read."})
    team = Team([Agent("desk", "The desk", graph=inner)], model=ScriptedModel([]))
    brief, request = f"START {'word ' * 30_000}END", "Context. " * 15_000
    run = team.run(request, plan=Plan([Subtask("read", "desk", brief)]))
    assert (run.status, run.answer) == ("done", "Read.")
    assert all(part in model.seen[0].last for part in ("START", "characters left out", "END"))
