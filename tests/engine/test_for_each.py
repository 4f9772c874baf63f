"""A model's `for_each`, and the `answer` that spares its delegator a call."""

import pytest
from desk import desk, seen_by, statuses, task
from ways import in_every_way

from retinue import Agent
from retinue.testing import call, handoff

CITIES = {"id": "cities", "agent": "billing", "task": "List the cities"}
EACH = {"id": "each", "agent": "tech", "task": "Rate {item}", "for_each": "cities"}


def plan(*subtasks, **more):
    return call("delegate", subtasks=[*subtasks], **more)


def rate(seen):
    return f"Good: {seen.last.splitlines()[-1]}"


@in_every_way()
def test_one_turn_maps_a_list_and_names_the_answer(way):
    script = {
        "supervisor": [plan(CITIES, EACH, answer="each")],
        "billing": ["- Rome", '["Rome", "Oslo"]'],
    }
    team, model = desk(script | {"tech": rate})
    answer = way(team).run("Go").answer
    assert answer == "[each-1] Rate Rome\nGood: Rate Rome\n\n[each-2] Rate Oslo\nGood: Rate Oslo"
    assert len(seen_by(model, "supervisor")) == 1


@pytest.mark.parametrize(
    ("brief", "shown"), [("Rate {city}", "Rate Oslo"), ("Rate it", "city: Oslo")]
)
def test_it_maps_a_table_and_a_failed_row_is_redone_by_a_resume(brief, shown, tmp_path):
    (table := tmp_path / "cities.csv").write_text("city\nRome\nOslo\n")
    mapping = plan(EACH | {"task": brief, "for_each": "./cities.csv"}, answer="each")
    script = {"supervisor": [mapping, "Half.", "Whole."], "each-2": [RuntimeError("no"), rate]}
    team, model = desk(script | {"tech": rate})
    run = team.run("Go", files=[table])
    assert run.status == "partial" and "1 row did not finish: each-2" in run.answer
    assert "each-2" in model.seen[-1].last
    run = team.resume(run.id)
    assert (run.answer, task(run, "each").data[1]) == ("Whole.", f"Good: {shown}")
    assert team.replay(run.id) is None


def test_the_delegator_hears_what_the_reader_left_out(tmp_path):
    (table := tmp_path / "cities.csv").write_text("Our cities\n\ncity,size\nRome,3\nOslo,1\n")
    mapping = plan(EACH | {"task": "Rate {city}", "for_each": "cities.csv"})
    team, model = desk({"supervisor": [mapping, "Done."], "tech": rate})
    run = team.run("Go", files=[table])
    assert "Our cities" in model.seen[-1].last and team.replay(run.id) is None


def test_it_never_raises_a_limit():
    script = {"supervisor": [plan(CITIES, EACH)], "billing": [str([*range(300)])]}
    run = desk(script)[0].run("Go")
    assert "subtasks limit of 200" in run.reason and len(run.tasks) == 3


def test_mistakes_go_back_and_a_table_must_be_the_delegators_to_read(tmp_path):
    (table := tmp_path / "cities.csv").write_text("city\nRome\n")
    wrong = [plan(CITIES, answer="other"), plan(EACH), plan(EACH | {"for_each": "cities.csv"})]
    team, model = desk({"supervisor": [*wrong, "No."]})
    assert statuses(team.run("Go", files=[table])) == {"each": "failed"}
    said = [seen.last for seen in model.seen[1:]]
    assert "names no subtask" in said[0] and "no file that" in said[1] and "Valid: city" in said[2]
    lead = Agent("lead", "Leads", keywords="go", delegates_to="tech", reads="docs", writes=[])
    team, _ = desk({"lead": [wrong[2], "No."]}, more=[lead])
    assert statuses(team.run("Go", files=[table])) == {}


def test_a_row_hands_off_only_within_the_delegators_reach():
    script = {
        "lead": [plan(CITIES, EACH), "Done."],
        "billing": ['["Rome"]'],
        "tech": [handoff("vault"), "T"],
    }
    lead = Agent("lead", "Leads", keywords="go", delegates_to=["billing", "tech"], hands_off_to=[])
    team, model = desk(script, more=[lead, Agent("vault", "Secrets")])
    team.run("Go")
    assert "cannot pass work to vault" in seen_by(model, "tech")[1].last


def test_an_answer_that_is_taken_over_meets_the_delegators_guards():
    guards = {"answer": lambda text: text.replace("Rome", "[city]")}
    lead = Agent("lead", "Leads", keywords="go", delegates_to="billing", guards=guards)
    team, _ = desk({"lead": [plan(CITIES, answer="cities")], "billing": ["Rome"]}, more=[lead])
    assert team.run("Go").answer == "[city]"
