"""Large things are stored whole and shown in part."""

import json
import re

from desk import desk, seen_by

from retinue import Agent, Plan, Subtask, Team
from retinue.testing import call, delegate


def read_on(seen):
    id, offset = re.findall(r'read_result\(id="([^"]+)", offset=(\d+)\)', seen.last)[-1]
    return call("read_result", id=id, offset=int(offset))


def test_five_megabytes_make_a_small_prompt_and_can_be_read_on():
    whole = "".join(f"{n:09}\n" for n in range(500_000))

    def dump() -> str:
        return whole

    team, model = desk(
        {"billing": [call("dump"), read_on, read_on, "Read."]}, billing={"tools": [dump]}
    )
    run = team.run("invoice")
    assert "read_result" not in model.seen[0].tools and "read_result" in model.seen[1].tools
    first, *pages = [seen.last for seen in model.seen[1:]]
    assert len(first) <= 40_000 and first.endswith(whole[-1000:])
    read = first.partition("\n[")[0] + "".join(page.rpartition("\n[")[0] for page in pages)
    assert len(read) > 90_000 and whole.startswith(read)
    assert next(e.result for e in team.events(run.id) if e.type == "tool_finished") == whole


def test_a_fan_in_of_a_thousand_shows_the_counts_every_failure_and_a_digest():
    failing = {f"t{n}" for n in range(5, 1000, 97)}
    plan = delegate(*[(f"t{n}", "tech", "Work") for n in range(1000)])
    script = {
        "supervisor": [plan, call("read_result", id="t999"), "Done."],
        "tech": lambda seen: (
            ValueError(f"broke {seen.task}.") if seen.task in failing else f"{seen.task} " * 200
        ),
    }
    team, model = desk(script, limits={"subtasks": 1000, "model_calls": 1003})
    team.run("Go")
    _, fan_in, one = seen_by(model, "supervisor")
    assert fan_in.last.startswith("1,000 subtasks: 989 done, 11 failed.")
    assert all(f"broke {id}." in fan_in.last for id in failing)
    assert len(fan_in.last) < 35_000 and "more results not shown" in fan_in.last
    assert one.last == "t999 " * 200


def test_an_agent_cannot_read_a_result_that_it_does_not_need():
    plan = Plan([Subtask("secret", "billing", "1"), Subtask("nosy", "tech", "2")])
    team, model = desk(
        {"billing": ["PIN 1234"], "tech": [call("read_result", id="secret"), "T"]}, max_agents=1
    )
    team.run("Go", plan=plan)
    assert "no result with the id" in model.seen[-1].last


def test_a_long_task_is_condensed_then_summarised():
    def page(number: int) -> str:
        return f"page {number} " * 500

    turns = [*(call("page", number=n) for n in range(250)), "Read it all."]
    script = {"billing": turns, "summariser": lambda _: "THE STORY SO FAR"}
    team, model = desk(script, billing={"tools": [page]}, limits={"turns": 300})
    assert team.run("invoice").status == "done"
    assert max(len(seen.text) for seen in model.seen) < 110_000
    assert "page 0 " in seen_by(model, "summariser")[0].last
    assert "THE STORY SO FAR" in model.seen[-1].text and model.seen[-1].last == page(249)


def test_a_long_thread_is_summarised_once_for_later_runs_too():
    team, model = desk({"billing": lambda _: "words " * 1000, "summariser": ["EARLIER ON"]})
    for number in range(14):
        team.run(f"invoice {number}", thread="long")
    model.assert_finished()
    last = model.seen[-1].text
    assert "EARLIER ON" in last and "invoice 12" in last and "invoice 3" not in last


def test_a_prompt_only_grows_at_its_end_and_siblings_share_its_start():
    team, model = desk(
        {"billing": lambda seen: call("refund", order=1) if len(seen.messages) == 2 else "Ok"},
        max_agents=1,
    )
    team.run("Go", plan=Plan.parallel(("billing", "One"), ("billing", "Two")))
    first, second, sibling, _ = model.seen
    assert second.text.startswith(first.text) and first.tools == second.tools == sibling.tools
    assert sibling.text == first.text.removesuffix("One") + "Two"


def test_the_wire_prefix_survives_a_long_result_and_a_large_team(provider):
    def dump() -> str:
        return "x" * 50_000

    others = [Agent(f"desk{n}", f"Handles product{n}") for n in range(40)]
    lead = Agent("lead", "Leads", tools=[dump], delegates_to="all")
    provider.script = lambda request: "Ok" if request.turn else call("dump")
    plan = Plan.parallel(("lead", "About product7"), ("lead", "About product33"))
    Team([lead, *others], max_agents=1).run("Go", plan=plan)
    first, second, sibling, _ = provider.requests
    assert "read_result(" in second.last and "desk33" in sibling.last
    assert second.messages[:2] == first.messages
    assert len({json.dumps([r.body["tools"], r.messages[0]]) for r in provider.requests}) == 1
