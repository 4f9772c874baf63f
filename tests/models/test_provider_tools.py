"""Tools that a provider runs itself, and the sources that they cite."""

import pytest
from desk import refund
from provider import Raw
from vendors import heard, whole_and_streamed

from retinue import Agent, ConfigError, Team
from retinue.testing import ScriptedModel, call

SEARCH = {
    "responses": {"type": "web_search"},
    "anthropic": {"type": "web_search_20250305", "name": "web_search", "max_uses": 3},
}
CITED = {"content": "It is sunny.", "sources": [("Weather", "https://weather.test/faro")]}


@whole_and_streamed
@pytest.mark.parametrize("vendor", SEARCH)
def test_it_is_sent_beside_the_functions_and_its_sources_are_in_the_answer(
    provider, endpoint, vendor, tokens
):
    provider.script = {"billing": [call("refund", order=1), Raw(CITED)]}
    agent = Agent("billing", "Money", keywords="invoice", tools=[refund, SEARCH[vendor]])
    got = heard(Team([agent], model=endpoint(vendor)), tokens=tokens)
    assert got.run.answer == "It is sunny.\n\nSources:\n- Weather: https://weather.test/faro"
    assert provider.requests[0].body["tools"][-1] == SEARCH[vendor]
    assert got.tokens == (got.run.answer if tokens else "")


def test_a_team_file_gives_its_settings_their_types(tmp_path):
    (tmp_path / "team.yaml").write_text(
        "agents: [{name: a, description: A, keywords: go, tools: [{type: web_search, uses: 3}]}]"
    )
    team = Team.from_file(tmp_path / "team.yaml", model=ScriptedModel(["Ok."]))
    assert team.agents[0].tools == ({"type": "web_search", "uses": 3},)
    assert team.run("go").answer == "Ok."


@pytest.mark.parametrize(
    ("tool", "model", "why"),
    [
        ({"name": "pay", "parameters": {}}, "openai:any", "give its function"),
        (SEARCH["responses"], "local", "embedded model"),
    ],
)
def test_what_no_provider_would_run_is_refused(tool, model, why):
    with pytest.raises(ConfigError, match=why):
        Team([Agent("a", "A", tools=[tool])], model=model)
