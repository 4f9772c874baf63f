"""`team.test`: what passes, what fails and why, and what a test leaves behind."""

import re

import pytest
from desk import Crowd, desk, refund
from engines import on_both_engines, only_in_process
from langchain.agents import create_agent
from ways import nested

from retinue import Endpoint, InputError, Team
from retinue.testing import ScriptedModel, ask_user, call, delegate, handoff

pytestmark = on_both_engines


def refunding(seen):
    return f"Done: {seen.last}" if seen.messages[-1].type == "tool" else call("refund", order="42")


def why(team, **case):
    (result,) = team.test([{"request": "invoice", **case}]).cases
    assert result.passed == (result.why is None) and team.get(result.run)
    return result.why


def asserts(run):
    assert run.usage.model_calls == 1, "too many calls"


@only_in_process("the engine has no part in it")
@pytest.mark.parametrize(
    ("key", "right", "wrong", "said"),
    [
        ("agent", "Billing", "tech", "Expected tech to answer, but the request ended with billing"),
        ("contains", ["ORDER 42", "done"], "sorry", "'sorry', but it is 'Done: order 42 refunded'"),
        ("status", "done", "needs_input", "status needs_input, but it is done"),
        ("calls", "refund", "handoff", 'handoff, but the calls were refund("order": 42)'),
        (
            "calls",
            [{"tool": "refund", "arguments": {"order": "42.0"}}],
            [{"tool": "refund", "arguments": {"order": 4}}],
            'refund("order": 4), but the calls were refund("order": 42)',
        ),
        ("no_calls", "handoff", "refund", 'no call of refund, but there was refund("order": 42)'),
        ("no_calls", False, True, "no call of any tool"),
        ("check", lambda run: run.answer, asserts, "asserts raised AssertionError: too many calls"),
        ("check", lambda run: re.search("42", run.answer), lambda _: None, "returned None"),
    ],
)
def test_each_expectation_can_pass_and_fail(key, right, wrong, said):
    team, _ = desk({"billing": refunding})
    assert why(team, **{key: right}) is None and said in why(team, **{key: wrong})


def test_a_run_that_fails_or_asks_fails_its_case_unless_that_is_expected():
    team, _ = desk({"billing": lambda _: ask_user("Which order?"), "tech": [ValueError("boom")]})
    assert "billing asks 'Which order?'" in why(team) and "boom" in why(team, request="crash")
    assert why(team, status="needs_input", contains="which", calls="ask_user") is None


def test_a_tool_that_needs_approval_runs_only_if_the_case_approves_it():
    team, _ = desk({"billing": refunding}, billing={"approve": "refund"})
    assert "none was made" in why(team, calls="refund")
    assert why(team, answers="no", no_calls="refund") is None
    assert "does not suit 'Approve refund" in why(team, answers="the second")
    edit = {"decision": "yes", "arguments": {"order": 7}}
    assert why(team, answers=[edit], calls={"tool": "refund", "arguments": {"order": 7}}) is None


def test_the_calls_of_subtasks_and_retinues_own_count():
    script = {"supervisor": [delegate(("a", "tech", "Fix")), "Ok."], "tech": [handoff("billing")]}
    team, _ = desk({**script, "billing": refunding})
    assert why(team, request="Go", agent="supervisor", calls="delegate, handoff, refund") is None


@pytest.mark.parametrize("inner", ["team", "team in a team", "LangChain agent"])
def test_a_call_inside_a_specialist_counts(inner):
    agent, team = create_agent(ScriptedModel(refunding), [refund]), desk({"billing": refunding})[0]
    graph = {"team": team, "team in a team": nested(team), "LangChain agent": agent}[inner]
    assert "there was refund" in why(nested(graph), no_calls="refund")


def test_turns_share_a_thread_and_stop_at_the_first_that_fails():
    def billing(seen):
        return handoff("tech") if seen.last == "crash" else refunding(seen)

    team, model = desk({"billing": billing, "tech": lambda seen: seen.text})
    turns = ["invoice", {"request": "crash", "contains": "42 refunded"}]
    assert why(team, request=None, turns=turns, agent="tech", calls="refund") is None
    calls = len(model.seen)
    turns[0] = {"request": "invoice", "agent": "tech"}
    assert why(team, request=None, turns=turns).startswith("Turn 1: Expected tech")
    assert len(model.seen) == calls + 2


def test_the_judge_sees_the_calls_and_is_paid_only_when_all_else_passes():
    unmet = [{"item": 1, "why": "it names no date"}]
    verdicts = [call("verdict", unmet=[]), call("verdict", unmet=unmet), "Hm.", "Hm."]
    team, model = desk({"billing": refunding, "checker": verdicts})
    report = team.test([{"request": "invoice", "judge": "It is polite"}])
    assert report and (report.usage.model_calls, report.cases[0].model_calls) == (3, 2)
    assert "It is polite" in model.seen[-1].last and "-> order 42 refunded" in model.seen[-1].last
    assert "sorry" in why(team, judge="It is polite", contains="sorry")
    assert "It says when (it names no date)" in why(team, judge="It says when")
    assert "The judge failed" in why(team, judge="It says when")


@pytest.mark.parametrize("wrap", [lambda team: team, nested], ids=["alone", "nested"])
def test_a_case_leaves_no_trace_in_memory_or_routing(wrap, encoder):
    def turn(seen):
        if seen.messages[-1].type == "tool":
            return seen.last
        keeps = "Keep" in seen.last
        return (
            call("remember", text=seen.last[-9:], scope="team")
            if keeps
            else call("recall", query="likes")
        )

    billing = {"tools": "remember, recall", "remembers": "team"}
    script = {"supervisor": lambda _: handoff("billing"), "billing": turn}
    inner, _ = desk(script, billing=billing, routing={"learn": True})
    team = wrap(inner)
    team.run("Keep for the invoice: likes tea")
    before = inner.memory.notes(), inner.examples.candidates()
    turns = ["Keep this: likes ale", {"request": "What is liked?", "contains": ["tea", "ale"]}]
    assert why(team, request=None, turns=turns) is None
    assert why(team, check=lambda run: "tea" in run.answer and "ale" not in run.answer) is None
    assert (inner.memory.notes(), inner.examples.candidates()) == before


@only_in_process("it counts calls in flight")
def test_cases_run_side_by_side_up_to_max_agents():
    crowd = Crowd()
    team, _ = desk({"billing": crowd.around("Ok.")}, max_agents=4)
    assert team.test(["invoice"] * 12).passed == 12 and 1 < crowd.most <= 4


@pytest.mark.parametrize("on_the_team", [True, False])
def test_one_budget_binds_all_the_cases(on_the_team):
    limits = {"model_calls": 7}
    team, model = desk({"billing": refunding}, limits=limits if on_the_team else None)
    report = team.test(["invoice"] * 5, limits=None if on_the_team else limits)
    assert len(model.seen) == report.usage.model_calls == 7 and 2 <= report.passed <= 3
    assert all("test reached its model_calls limit of 7" in c.why for c in report.cases if c.why)


def test_a_case_that_needs_more_than_its_share_gets_what_the_others_leave():
    turns = [*(call("refund", order=n) for n in range(5)), "Ok."]
    model = ScriptedModel({"billing": turns, "tech": lambda _: "Ok."})
    team = Team(desk({})[0].agents, model=Endpoint(model, price=(1, 1)))
    report = team.test(["invoice", *["crash"] * 3], limits={"model_calls": 9, "cost": 1})
    assert report and len(model.seen) == 9 and report.usage.cost > 0


def test_a_larger_budget_for_the_test_leaves_each_run_its_own_limit():
    team, _ = desk({"billing": refunding}, limits={"model_calls": 1})
    assert team.test([{"request": "invoice", "status": "stopped"}] * 3, limits={"model_calls": 99})


def test_no_secret_reaches_a_report(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "shop-token-1")
    report = desk({"billing": ["Ok."]})[0].test(
        [{"request": f"invoice {secret}", "contains": secret}]
    )
    assert not report and secret not in report.model_dump_json()


@pytest.mark.parametrize(
    "prose", ["All items are met except item 2.", "Pass: 1. Fail: 2.", "OK, no"]
)
def test_a_judges_prose_is_no_pass_unless_it_says_only_that(prose):
    team, _ = desk({"billing": ["Done."], "checker": [prose, prose]})
    assert not team.test([{"request": "invoice", "judge": ["It is polite", "It gives a date"]}])


@pytest.mark.parametrize(("written", "passes"), [("yes", False), ("1", False), ("no", True)])
def test_a_flag_under_no_calls_can_be_written_as_yaml_users_do(tmp_path, written, passes):
    def wipe(force: bool) -> str:
        """Wipe it."""
        return "Wiped."

    team, _ = desk({"billing": [call("wipe", force=True), "Done."]}, billing={"tools": [wipe]})
    cases = tmp_path / "cases.yaml"
    cases.write_text(
        f"request: invoice\nno_calls: [{{tool: wipe, arguments: {{force: {written}}}}}]"
    )
    assert bool(team.test(cases)) == passes


@pytest.mark.parametrize("line", ["contains: #99", "contains: order #99 is paid"])
def test_a_number_that_yaml_would_take_for_a_comment_is_a_mistake(tmp_path, line):
    (cases := tmp_path / "cases.yaml").write_text(f"- request: invoice  # 1st\n  {line}\n")
    with pytest.raises(InputError, match="line 2: YAML reads #99 as a comment"):
        desk({})[0].test(cases)
