"""Saving files whose names Windows or macOS cannot hold, or cannot tell apart."""

from functools import partial

import pytest
from desk import desk

from retinue.storage import saving
from retinue.storage.local_names import local_names
from retinue.testing import call

WRITTEN = ["report 10:30.md", "report 10_30.md", "A.md", "a.md", "notes./aux.txt", "console.md"]


@pytest.mark.parametrize(
    ("system", "saved"),
    [
        ("linux", WRITTEN),
        ("darwin", [*WRITTEN[:3], "a (2).md", *WRITTEN[4:]]),
        (
            "win32",
            ["report 10_30 (2).md", *WRITTEN[1:3], "a (2).md", "notes_/_aux.txt", "console.md"],
        ),
    ],
)
def test_every_file_is_saved(system, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "local_names", partial(local_names, system=system))
    writes = [call("write_file", path=path, content=path) for path in WRITTEN]
    team, _ = desk({"tech": [*writes, "Done."]}, tech={"tools": ["write_file"]})
    team.save_files(team.run("crash").id, tmp_path / "out")
    assert [(tmp_path / "out" / path).read_text() for path in saved] == WRITTEN
