"""Team files as people type them."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from retinue import ConfigError, Team
from retinue.testing import ScriptedModel, call

FILE = """\
model: openai:gpt-5-mini
supervisor: {instructions: "Be kind", tools: []}
fallback: clarify
orchestration:
  engine: langchain
  max_agents: 3
  timeout: 30s
  retry_policy: exponential_backoff
limits: {model_calls: 200, tokens: 500000, depth: 6, subtasks: 2000, turns: 25}
agents:
  - name: Service Après-vente
    description: Invoices, refunds and charges
    instructions: |
      First line.
      Second: line.
    tools: [sql, "shop:refund"]
    approve: refund
    keywords: [no, 404, 1.10, 2026-01-01]
    delegates_to: all
    hands_off_to:
  - name: tech
    description: Bugs
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "shop.py").write_text("def refund(order: int):\n    return 'first shop'\n")

    def load(content, **options):
        path = tmp_path / "team.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Team.from_file(path, **options)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.encode("cp1252"),
        f"```yaml\n{FILE}\n```\n",
        FILE.replace("\n", "\r\n"),
        json.dumps(yaml.load(FILE, yaml.BaseLoader), indent="\t").replace('to": ""', 'to": null'),
    ],
    ids=["byte-order mark", "utf-16", "windows-1252", "fenced", "crlf", "json"],
)
def test_however_it_was_saved_it_is_the_same_team(load, saved):
    assert load(saved).agents == load(FILE).agents


def test_its_values_mean_what_they_say(load):
    model = ScriptedModel([call("refund", order=1), "Done."])
    team = load(FILE, model=model)
    assert team.agents[0].keywords == ("no", "404", "1.10", "2026-01-01")
    run = team.resume(team.run("I get a 404").id, "yes")
    assert (run.route.agent, model.seen[1].last) == ("Service Après-vente", "first shop")
    assert "First line.\nSecond: line.\n" in model.seen[0].text


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("30", 30),
        ("2 minutes", 120),
        ("1h 30m", 5400),
        ("250ms", 0.25),
        ("0.5", 0.5),
        ("none", None),
    ],
)
def test_durations(load, typed, seconds):
    team = load(FILE.replace("30s", typed))
    assert team._runner.roster.settings.orchestration.timeout == seconds


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("    keywords", "    keyword", "line 18: .*Did you mean keywords"),
        ("max_agents", "maxagents", "line 6: .*Did you mean max_agents"),
        ("fallback", "falback", "line 3: .*Did you mean fallback"),
        ("fallback: clarify", "fallback: teck", "line 3: .*Did you mean tech"),
        ("description: Bugs", "name: again", "line 22: .*repeated; it is on line 21"),
        ("    description: Bugs\n", "", "line 21: .*description is missing"),
        ("max_agents: 3", "max_agents: three", "line 6: .*integer"),
        ("max_agents: 3", "max_agents: 0", "line 6: .*1"),
        ("30s", "30 parsecs", "line 7: .*not a duration"),
        ("30s", "-5", "line 7: .*not a duration"),
        ("shop:refund", "shop:refnud", "line 16: .*Did you mean refund"),
        ("shop:refund", "shed:refund", "line 16: .*cannot import shed"),
        ("delegates_to: all", "delegates_to: teck", "line 19: .*Did you mean tech"),
        ("name: tech", "name: service aprèsvente", "line 21: .*clashes"),
        ("description: Bugs", "description: Bugs: all", "line 22: .*quote"),
        ("fallback: clarify", "max_agents: 3", "line 3: .*belongs under orchestration"),
        ("fallback: ", "fallback:\xa0", "line .*no-break spaces"),
        ("fallback: clarify", "routing: {margn: 1}", "line 3: .*margn"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_the_fix(load, old, new, told):
    with pytest.raises(ConfigError, match=f"team.yaml, {told}"):
        load(FILE.replace(old, new))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("", "needs the key agents"),
        ("agents: []", "agents"),
        (b"\x89PNG\r\n\x1a\n\0\0\1", "not plain text"),
        ("#" * 5_000_001, "5,000,000 bytes"),
        ("[" * 100_000, "nest"),
        (BOMB, "aliases"),
        ("a: &a [*a]", "aliases"),
    ],
    ids=["empty", "no agents", "binary", "size", "nesting", "aliases", "recursion"],
)
def test_what_is_past_a_limit_is_refused(load, content, told):
    with pytest.raises(ConfigError, match=told):
        load(content)


def test_agents_can_share_keys_through_an_anchor(load):
    team = load("agents:\n- &base {name: a, description: Same}\n- {<<: *base, name: b}\n")
    assert [(agent.name, agent.description) for agent in team.agents] == [
        ("a", "Same"),
        ("b", "Same"),
    ]


def test_two_teams_can_each_have_a_module_of_the_same_name(load, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    (other / "shop.py").write_text("def refund(order: int):\n    return 'second shop'\n")
    (other / "team.yaml").write_text(FILE)
    teams = [load(FILE), Team.from_file(other / "team.yaml")]
    assert [team.agents[0].tools[1](1) for team in teams] == ["first shop", "second shop"]


def test_the_published_schema_is_current_and_agrees_with_the_reader(retinue):
    schema = json.loads((Path(__file__).parents[1] / "docs/team.schema.json").read_text())
    assert retinue("schema").json == schema
    validator = jsonschema.Draft202012Validator(schema)
    typed = FILE.replace(", 2026-01-01", "")
    validator.validate(yaml.safe_load(typed))
    for old, new in (
        ("keywords", "keyword"),
        ("max_agents: 3", "max_agents: x"),
        ("langchain", "other"),
    ):
        assert not validator.is_valid(yaml.safe_load(typed.replace(old, new)))


def test_commas_make_a_list_and_null_can_be_a_keyword(load):
    team = load(
        "agents:\n- name: a\n  description: x\n  keywords: one, two\n  patterns: [null]\n"
        "  tools: sql, shop:refund\n  approve: {refund: true}"
    )
    assert (team.agents[0].keywords, team.agents[0].patterns, len(team.agents[0].tools)) == (
        ("one", "two"),
        ("null",),
        2,
    )
