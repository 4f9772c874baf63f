"""The examples in the docs run, the API reference is current, and each link leads somewhere.

A block with `title="NAME"` is saved under that name, as its page tells the reader to. Python and
`sh` blocks then run in order, unless `not-run="WHY"` says why one cannot run here.
"""

import re
import shutil
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest
from examples.folders import FOLDERS
from examples.model import obliging
from examples.terminal import Terminal, commands_in

from retinue import Team
from scripts.reference import PAGE as REFERENCE
from scripts.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TOOLS_CALLED = {
    "README.md": {"refund", "sql"},
    "folders.md": {"write_file"},
    "server.md": {"refund", "chart"},
    "sql.md": {"sql", "chart"},
    "testing.md": {"refund"},
    "tutorial.md": {"find_order", "refund"},
}
"""The tools that the default model must have called with success by the end of each page."""


class Block(NamedTuple):
    language: str
    options: dict
    text: str


def blocks(page):
    found = re.findall(r"^```(\w*)(.*?)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [
        Block(kind, dict(re.findall(r'([\w-]+)="(.*?)"', more)), text) for kind, more, text in found
    ]


def successful_calls(provider):
    results = (request.messages[-2:] for request in provider.requests if request.turn)
    return {
        made["tool_calls"][0]["function"]["name"]
        for made, result in results
        if result["role"] == "tool" and not result["content"].startswith("Error")
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, provider, tmp_path, monkeypatch):
    examples = [block for block in blocks(page) if "not-run" not in block.options]
    assert all(block.language for block in examples), "Give each block a language, such as text."
    if any(block.language == "sh" for block in examples) and not all(
        map(shutil.which, ("curl", "jq"))
    ):
        pytest.skip("The shell examples need curl and jq.")
    provider.script, program = obliging, {"__name__": "example"}
    (notebook := tmp_path / "python").mkdir()
    (shell := tmp_path / "shell").mkdir()
    monkeypatch.chdir(notebook)
    FOLDERS.get(page.name, lambda _: None)(shell)
    with closing(Terminal(shell)) as terminal:
        for language, options, text in examples:
            if name := options.get("title"):
                for folder in (notebook, shell):
                    (folder / name).write_text(text)
            elif language == "yaml" and re.search("^agents:", text, re.MULTILINE):
                (notebook / "team.yaml").write_text(text)
                assert Team.from_file("team.yaml").agents
            elif language == "python":
                exec(text, program)
            elif language == "sh":
                for command in commands_in(text):
                    terminal.enter(command)
    assert successful_calls(provider) >= TOOLS_CALLED.get(page.name, set())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            assert f"#-{heading}\n" in target.read_text().lower().replace(" ", "-"), heading


def test_the_api_reference_is_current_and_says_what_each_attribute_is():
    assert REFERENCE.read_text("utf-8") == (current := reference()), "Run `make docs`."
    assert re.findall(r"^\| `(\w+)` .*\|  \|$", current, re.MULTILINE) == []
