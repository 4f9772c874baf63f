"""One budget for the whole tree."""

import asyncio
import gc
import weakref

import pytest
from desk import after, desk, forever, setting, statuses
from engines import on_both_engines
from langchain_core.messages import AIMessage

from retinue import Agent, Endpoint, InputError, Plan, Team
from retinue.testing import ScriptedModel, call, delegate

pytestmark = on_both_engines

WIDE = delegate(*[(f"t{n}", "tech", "Work") for n in range(50)])
FIFTY = Plan.parallel(*[("tech", "Work")] * 50)


def costly(_):
    return AIMessage(
        "Ok", usage_metadata={"input_tokens": 900, "output_tokens": 100, "total_tokens": 1000}
    )


def test_fifty_parallel_tasks_make_exactly_the_calls_allowed_and_resume_with_more():
    script = {"supervisor": [WIDE, "Done."], "tech": lambda _: "Ok"}
    team, model = desk(script, delay=0.01, max_agents=50, limits={"model_calls": 11})
    run = team.run("Go")
    assert (run.status, len(model.seen), run.usage.model_calls) == ("stopped", 11, 11)
    assert "model_calls limit of 11" in run.reason and run.answer.count("] Ok") == 10
    assert sorted(statuses(run).values()) == ["done"] * 10 + ["stopped"] * 40

    assert team.resume(run.id).status == "stopped"
    run = team.resume(run.id, limits={"model_calls": 52})
    assert (run.status, run.reason, len(model.seen)) == ("done", None, 52)


def test_tokens_are_reserved_by_what_calls_have_turned_out_to_use():
    first = costly(None).model_copy(update={"tool_calls": [{**WIDE, "id": "1"}]})
    team, _ = desk(
        {"supervisor": [first], "tech": costly}, delay=0.01, max_agents=50, limits={"tokens": 7500}
    )
    run = team.run("Go")
    assert run.status == "stopped" and "tokens limit" in run.reason
    assert 6000 <= run.usage.input_tokens + run.usage.output_tokens <= 7500


def test_cost_is_counted_at_an_endpoints_own_price():
    priced = Endpoint(ScriptedModel(costly, delay=0.01), price=(10, 10))
    team = Team([Agent("tech", "Bugs")], model=priced, max_agents=50, limits={"cost": 0.055})
    run = team.run("Go", plan=FIFTY)
    assert run.status == "stopped" and "cost limit of $0.055" in run.reason
    assert run.usage.cost == pytest.approx(0.05)


def test_cost_is_counted_at_the_list_price(provider):
    provider.script = {"supervisor": ["Hello."]}
    run = Team([Agent("tech", "Bugs")], model="openai:gpt-5-mini", limits={"cost": 1}).run("Hi")
    assert run.usage.cost == pytest.approx(
        (provider.tokens[0] * 0.25 + provider.tokens[1] * 2) / 1e6
    )


def test_a_cost_limit_is_not_ignored_when_no_price_is_known():
    run = desk({}, limits={"cost": 1})[0].run("invoice")
    assert run.status == "stopped" and "no price is known" in run.reason


@pytest.mark.parametrize("limit", ["depth", "subtasks"])
def test_a_plan_past_a_limit_stops_the_run_until_the_limit_is_raised(limit):
    script = {
        "supervisor": [delegate(("a", "tech", "Lead")), "Done."],
        "tech": [delegate(("b", "billing", "Do")), "A"],
        "billing": ["B"],
    }
    team, model = desk(script, tech={"delegates_to": "billing"}, limits={limit: 1})
    run = team.run("Go")
    assert (run.status, statuses(run)) == ("stopped", {"a": "stopped"})
    assert f"{limit} limit of 1" in run.reason
    assert statuses(team.resume(run.id, limits={limit: 2})) == {"a": "done", "b": "done"}
    model.assert_finished()


def test_a_deadline_comes_by_the_clock():
    run = desk(forever)[0].run("invoice", limits={"deadline": "1s"})
    assert run.status == "stopped" and "deadline limit of 1 s" in run.reason


def test_a_deadline_stops_calls_in_flight(time_up):
    a_is_called = asyncio.Event()
    script = {
        "supervisor": [delegate(("a", "tech", "x"), ("b", "billing", "y")), "Done."],
        "a": [setting(a_is_called, forever()), "A"],
        "b": [after(a_is_called, "B")],
    }
    team, _ = desk(script)

    def once_b_is_done(event):
        if event.type == "task_changed" and (event.task, event.status) == ("b", "done"):
            time_up()

    run = team.run("Go", limits={"deadline": "30 minutes"}, on_event=once_b_is_done)
    assert (run.status, statuses(run)) == ("stopped", {"a": "stopped", "b": "done"})
    assert team.resume(run.id, limits={"deadline": "1 hour"}).answer == "Done."


def test_turns_bound_one_task():
    team, model = desk(
        {"billing": lambda seen: call("refund", order=len(seen.messages))}, limits={"turns": 3}
    )
    run = team.run("invoice")
    assert (run.status, len(model.seen)) == ("stopped", 3)
    assert "limit of 3 turns" in run.reason
    assert team.resume(run.id, limits={"turns": 5}).usage.model_calls == 5


def test_a_misspelled_limit_is_refused():
    with pytest.raises(InputError, match="Did you mean model_calls"):
        desk({})[0].run("Go", limits={"modelcalls": 3})


def test_calls_that_time_out_are_spent_all_the_same():
    team, _ = desk({"tech": forever}, max_agents=2, timeout="500ms", limits={"model_calls": 3})
    run = team.run("Go", plan=FIFTY)
    calls = [event for event in team.events(run.id) if event.type == "model_called"]
    assert (run.status, len(calls)) == ("stopped", 3)


def test_a_stopped_task_shows_what_its_tools_found():
    team, _ = desk({"billing": [call("refund", order=1)]}, limits={"model_calls": 1})
    assert team.run("invoice").answer == "Work so far:\n\nrefund: order 1 refunded"


@pytest.mark.in_process("Dependencies that are given to `run` stay in this process.")
def test_the_timers_of_a_finished_run_keep_nothing_of_it_alive():
    class Connection:
        pass

    team, _ = desk(lambda _: "Done.", limits={"deadline": "1h"})
    reference = weakref.ref(deps := Connection())
    team.run("invoice", deps=deps)
    team.run("invoice")  # the loop's last task is still known to it
    del deps
    gc.collect()
    assert reference() is None
