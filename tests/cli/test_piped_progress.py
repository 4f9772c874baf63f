"""In a file or a pipe, progress is a few plain lines however much work there is."""

import logging
from types import SimpleNamespace

import pytest
from desk import desk

from retinue.cli.progress import ProgressDisplay
from retinue.core import progress_log
from retinue.core.hub import download_file
from retinue.testing import delegate


@pytest.fixture
def clock(monkeypatch):
    """It stands still unless a test moves it."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress_log, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.mark.parametrize(("seconds_each", "most_lines"), [(0, 9), (36, 17)])
def test_a_wide_run_takes_a_few_lines(clock, capsys, seconds_each, most_lines):
    def work(_):
        clock.now += seconds_each
        return "Fixed."

    plan = delegate(*((f"t{n}", "tech", f"Part {n}") for n in range(100)))
    team, _ = desk({"supervisor": [plan, "Done."], "tech": work})
    with ProgressDisplay() as progress:
        team.run("Go", id="r", on_event=progress.hear)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) <= most_lines and all(map(str.isprintable, lines))
    assert lines[0] == "run r" and lines[-1].endswith("more steps, in the trace of run r")
    assert any(line.startswith("step ") for line in lines) == bool(seconds_each)


def test_a_long_map_tells_now_and_again_how_far_it_is(clock, caplog):
    def work(_):
        clock.now += 36
        return "Fixed."

    caplog.set_level(logging.INFO, "retinue.progress")
    desk({"tech": work})[0].map([{"n": n} for n in range(100)], agent="tech", task="{n}")
    assert 1 <= len(caplog.messages) <= 8 and "/100 rows done" in caplog.messages[-1]


def test_a_download_takes_one_line(encoder, caplog, capfd, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    caplog.set_level(logging.INFO, "retinue.progress")
    assert download_file("Xenova/all-MiniLM-L6-v2", "tokenizer.json").startswith(str(tmp_path))
    assert "Downloading tokenizer.json from Xenova/all-MiniLM-L6-v2" in caplog.messages
    assert "\r" not in capfd.readouterr().err


def test_the_same_id_again_says_that_nothing_was_run(retinue, provider):
    provider.script = lambda _: "Done."
    first, again = (retinue("run", "Hello", "--id", "once") for _ in range(2))
    assert ["not run again" in done.err for done in (first, again)] == [False, True]
