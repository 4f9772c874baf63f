"""The examples in the docs run, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest

from retinue import Team

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, provider, tmp_path, monkeypatch):
    provider.script = lambda _: "Done."
    monkeypatch.chdir(tmp_path)
    for team_file in blocks(page, "yaml"):
        if re.search("^agents:", team_file, re.MULTILINE) and page.name != "routing.md":
            (tmp_path / "team.yaml").write_text(team_file)
            assert Team.from_file("team.yaml").agents
    exec("\n".join(blocks(page, "python")), {"__name__": "example"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            assert f"# {heading.replace('-', ' ')}\n" in target.read_text().lower(), heading
