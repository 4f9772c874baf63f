"""The embedded model's help with files, charts, programs and the engine's errands."""

import pytest
from test_local_agents import StandIn, after, job

from retinue.core.situation import Situation
from retinue.models.local.job import Call, Function
from retinue.models.local.specialist import work
from retinue.models.local.turn import take_turn
from retinue.toolkit.sql import SQL
from retinue.toolkit.tool import ToolContext

VISITS = "town,name,day,fee\nLyon,Ana,01/02/2024,5\n,Raj,03/04/2024,7\nLyon,Eve,03/05/2024,1\n"


def tools(*names):
    return [Function(name, "", {}) for name in names]


@pytest.fixture
def analyst(tmp_path):
    async def analyst(request):
        (tmp_path / "blob").write_text(VISITS)
        context = ToolContext("run", "task", "analyst", request, {"visits.csv": tmp_path / "blob"})
        briefings = {"sql": await SQL.brief(context)}
        return job(request, *tools("sql", "chart"), briefings=briefings), context

    return analyst


async def test_a_count_of_a_file_has_every_row_and_passes_on_a_doubt(analyst):
    task, context = await analyst("How many visits were there in 2024?")
    draft = "SELECT COUNT(visits.town) FROM visits WHERE strftime('%Y', visits.day) = '2024'"
    model = StandIn(script=[draft, "There were 3."])
    call = work(model, task)
    work(model, after(task, call, await SQL.call(call.arguments, context)))
    assert model.said.startswith("There were 3. Warning: visits.day is ambiguous")


@pytest.mark.parametrize(
    ("request_", "kind"),
    [("Draw a pie chart of the fees by town", "pie"), ("Plot the fees by town.", "bar")],
)
async def test_a_chart_is_drawn_from_a_grouped_query(analyst, request_, kind):
    task, _ = await analyst(request_)
    model = StandIn(script=["SELECT visits.town, SUM(visits.fee) FROM visits"])
    call = work(model, task)
    query = (
        "SELECT visits.town, SUM(visits.fee) FROM visits "
        "GROUP BY visits.town ORDER BY SUM(visits.fee) DESC"
    )
    assert call == Call("chart", {"query": query, "kind": kind, "title": "Fees by town"})
    shorter = work(model, after(task, call, "A pie chart takes at most 12 rows.", failed=True))
    assert (shorter.arguments["query"], shorter.arguments["kind"]) == (f"{query} LIMIT 20", "bar")


def test_a_program_is_run_mended_saved_and_shown():
    task = job("Work out 6 times 7 in answer.py", *tools("exec_python", "write_file"))
    model = StandIn(script=["print(6 x 7)", "print(6 * 7)"])
    task = after(task, work(model, task), "SyntaxError", failed=True)
    task = after(task, work(model, task), "42")
    save = work(model, task)
    assert save == Call("write_file", {"path": "answer.py", "content": "print(6 * 7)\n"})
    assert work(model, after(task, save, "Wrote answer.py")) is None
    assert model.said.startswith("42\n\nThat is the output of:\n```python\nprint(6 * 7)")


def test_a_checklist_is_judged_an_item_at_a_time():
    case = "Task:\nGreet\n\nTool calls:\n(none)\n\nAnswer:\nHi\n\nChecklist:\n1. Greets\n2. Rhymes"
    options = {
        "situation": Situation("checker", "", "", case),
        "tools": [{"function": {"name": "verdict"}}],
    }
    verdict = take_turn(StandIn(script=["yes", "no"]), [], [], options)
    assert [entry["item"] for entry in verdict.arguments["unmet"]] == [2]


def test_a_summary_quotes_the_record_and_fits_the_context():
    model = StandIn()
    record = f"First. {'more ' * 20_000}Last."
    take_turn(model, [], [], {"situation": Situation("summariser", "", "", record)})
    assert model.said.startswith("First.") and model.said.endswith("Last.")
    assert len(model.said) < 2100
