"""The `chart` tool, and the built-in team that has it."""

import io
import subprocess
import sys

import pytest
from desk import desk
from matplotlib.figure import Figure
from matplotlib.image import imread

from retinue.testing import call
from retinue.toolkit.chart import drawing
from retinue.toolkit.chart.plot import Plot

COSTS = "item,day,low,high\n$\\frac{$ fee,2024-01-05,1,2\n_rent,2024-02-05,3,-4\n"


@pytest.fixture
def draw(tmp_path):
    def draw(query, kind="bar", title="Costs in $ and $^", **agent):
        (tmp_path / "costs.csv").write_text(COSTS)
        turns = [call("chart", query=query, kind=kind, title=title), "Done."]
        team, model = desk({"billing": turns}, billing={"tools": ["chart"], **agent})
        run = team.run("invoice", files=[tmp_path / "costs.csv"])
        return model.seen[-1].last, {f.path: team.read_file(run.id, f.path) for f in run.files}

    return draw


@pytest.mark.parametrize(
    ("kind", "selection"),
    [
        ("bar", "item, low, high"),
        ("line", "day, low"),
        ("scatter", "low, high"),
        ("pie", "item, low"),
    ],
)
def test_each_kind_becomes_a_picture(draw, kind, selection):
    said, files = draw(f"SELECT {selection} FROM costs", kind)
    assert said.startswith(
        f"Saved costs-in-and.png, which shows:\n{selection.replace(',', ' |')}\n"
    )
    pixels = (imread(io.BytesIO(files["costs-in-and.png"]))[..., :3] * 255).round()
    assert ((pixels[..., 2] - pixels[..., 0]) > 60).sum() > 50  # the first series is blue


def test_the_result_gives_the_figures_and_the_title_is_no_path(draw):
    said, _ = draw("SELECT day, low + high AS net FROM costs", title="../../Net")
    assert said == "Saved net.png, which shows:\nday | net\n2024-01-05 | 3\n2024-02-05 | -1"


@pytest.mark.parametrize(
    ("query", "kind", "advice"),
    [
        ("SELECT low, item FROM costs", "bar", "labels or x first"),
        ("SELECT item, high FROM costs", "pie", "negative"),
        ("SELECT item, low FROM costs WHERE item = 'rent'", "bar", "The nearest: '_rent'"),
        ("SELECT range, 1 FROM range(61)", "bar", "at most 60 rows"),
        ("SELECT repeat('x', 6000000), range FROM range(3)", "line", "too large to draw"),
        ("DELETE FROM costs", "bar", "read-only"),
    ],
)
def test_what_cannot_be_drawn_goes_back_to_the_model(draw, query, kind, advice):
    said, files = draw(query, kind)
    assert advice in said
    assert not any(path.endswith(".png") for path in files)


def test_an_axis_tells_large_amounts_apart_by_their_cents():
    axes = Figure().subplots()
    drawing._frame(axes, Plot("line", "", "", [], None, [("sum", [0.5])]), sideways=False)
    assert axes.yaxis.get_major_formatter()(123456789012.34 + 0.05) == "123,456,789,012.39"


def test_the_built_in_team_builds_without_the_heavy_extras():
    code = """
import sys
sys.modules.update(dict.fromkeys(["duckdb", "matplotlib", "openpyxl", "pydantic_monty"]))
from retinue import Team, builtin
from retinue.testing import ScriptedModel
Team(builtin.agents(), model=ScriptedModel({}))
print(*(agent.name for agent in builtin.agents()))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "analyst coder writer\n", done.stderr
