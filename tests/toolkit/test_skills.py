"""Skills: listed in the prompt, read on demand, and run only in the sandbox."""

import pytest
from desk import desk

from retinue import ConfigError, Team
from retinue.testing import ScriptedModel, call
from retinue.toolkit.python.choice import bubblewrap_problem

SKILL = "---\nname: refunds\ndescription: How to refund an order.\n---\nAlways apologise first.\n"
SCRIPT = """
import os, sys, rates
open("total.txt", "w").write(str(rates.TAX * int(sys.argv[1])))
print("key:", os.environ.get("SHOP_KEY"))
"""


@pytest.fixture
def skills(tmp_path):
    (folder := tmp_path / "skills/refunds/scripts").mkdir(parents=True)
    (folder.parent / "SKILL.md").write_text(SKILL)
    (folder.parent / ".env").write_text("hidden")
    (tmp_path / "outside.txt").write_text("hidden")
    (folder.parent / "link.txt").symlink_to(tmp_path / "outside.txt")
    (folder / "total.py").write_text(SCRIPT)
    (folder / "rates.py").write_text("TAX = 3")
    return tmp_path / "skills"


def skilled(skills, *turns, **billing):
    return desk(
        {"billing": [*turns, lambda seen: seen.last]}, billing={"skills": skills, **billing}
    )


def test_only_names_and_descriptions_are_in_the_prompt_and_the_rest_is_read_on_demand(skills):
    team, model = skilled(skills, call("read_skill", name="refunds"))
    run = team.run("invoice")
    assert "- refunds: How to refund an order." in model.seen[0].text
    assert "apologise" not in model.seen[0].text and "run_skill_script" not in model.seen[0].tools
    assert "apologise" in run.answer and "scripts/rates.py, scripts/total.py." in run.answer
    assert team.replay(run.id) is None


@pytest.mark.parametrize("path", [".env", "link.txt", "../../outside.txt", "/etc/passwd"])
def test_nothing_hidden_or_outside_the_skill_is_read(skills, path):
    team, _ = skilled(skills, call("read_skill", name="refunds", path=path))
    assert team.run("invoice").answer.startswith("Error")


def test_a_script_runs_in_the_sandbox_and_needs_its_approval(skills, monkeypatch):
    if problem := bubblewrap_problem():
        pytest.skip(problem)
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    turn = call("run_skill_script", name="refunds", path="scripts/total.py", arguments=["5"])
    team, _ = skilled(skills, turn, tools="exec_python", approve="exec_python")
    run = team.resume(team.run("invoice").id, "yes")
    assert "key: None" in run.answer and [file.path for file in run.files] == ["total.txt"]
    assert team.read_file(run.id, "total.txt") == b"15"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SKILL.replace("\n", "\r\n"),
        SKILL.replace("description: ", "allowed-tools: Read\nmetadata: {a: 1}\ndescription: >\n  "),
        "\n" + SKILL.replace("---\n", "---  \n"),
    ],
)
def test_a_skill_is_read_as_people_save_it(skills, saved):
    (skills / "refunds/SKILL.md").write_bytes(saved.encode())
    (skills.parent / "team.yaml").write_text(
        "agents: [{name: a, description: A, keywords: go, skills: skills/refunds}]"
    )
    team = Team.from_file(skills.parent / "team.yaml", model=ScriptedModel(lambda s: s.text))
    assert "- refunds: How to refund an order.\n" in team.run("go").answer


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("name: refunds", "name: Refunds", "lowercase"),
        ("name: refunds", "name: re--funds", "single hyphens"),
        ("name: refunds", "name: returns", "that of its folder"),
        ("How to refund an order.", "", "description must be"),
        ("How to refund an order.", "x" * 1025, "1,024"),
        ("How to refund", "Use when: refunding", "quote text"),
        ("---\nname", "name", "two lines of ---"),
    ],
)
def test_one_that_breaks_the_specification_is_refused_with_its_file(skills, old, new, why):
    (skills / "refunds/SKILL.md").write_text(SKILL.replace(old, new))
    with pytest.raises(ConfigError, match=f"SKILL.md: .*{why}"):
        skilled(skills)


def test_a_folder_with_no_skill_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"no SKILL\.md"):
        skilled(tmp_path)


def test_a_skill_that_lies_too_deep_is_not_passed_over(skills):
    (deep := skills / "more" / "deep").mkdir(parents=True)
    (deep / "SKILL.md").write_text("---\nname: deep\ndescription: Deep.\n---\n")
    with pytest.raises(ConfigError, match="would not be found"):
        skilled(skills)
