"""A citation of something that the run never read goes back, and a run lists its sources."""

import pytest
from desk import desk, seen_by
from documents import pdf_of, with_a_scanned_page
from engines import on_both_engines
from ways import nested

from retinue.testing import call, delegate

READER = {"tools": "read_file, search_files, list_files, write_file"}
SEARCH = call("search_files", text="rent")


@pytest.fixture
def documents(tmp_path):
    (folder := tmp_path / "documents" / "2024").mkdir(parents=True)
    (folder / "main lease.pdf").write_bytes(pdf_of("Parties", "The rent is 900", "Notice"))
    (folder / "other.pdf").write_bytes(with_a_scanned_page(pdf_of("Nothing")))
    (folder / "notes.md").write_text("No rent in May.")
    return folder.parent


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("900 [2024/main lease.pdf, page 2] [notes.md]", True),
        ("900 (main lease.pdf, p. 2).", True),
        ("I could not read page 2 of other.pdf.", True),
        ("See [a.pdf](https://example.com/a.pdf), or run x[a.md]. I left out draft.pdf.", True),
        ("900 [made-up.pdf, page 99]", False),
        ("900 (made-up.pdf, p. 99)", False),
        ("As page 99 of `made-up.pdf` says", False),
        ("900 [made-up.docx]", False),
        ("900. **Source:** made-up.pdf", False),
        ("900 [main lease.pdf, page 3]", False),
        ("900 [main lease.pdf, pages 2-99]", False),
        ("900 [2023/main lease.pdf, page 2]", False),
        ("900 [notes.md, page 4]", False),
        ("900 [other.pdf, page 1]", False),
        ("main lease.pdf, page 2, 900 euros a month", True),
        ("main lease.pdf, page 2 - 900 a month", True),
        ("_main lease.pdf_, page 2", True),
        ("根据main lease.pdf, page 2", True),
        ("[the lease](2024/main%20lease.pdf#page=2)", True),
        ("Page 2 of main lease.pdf, and page 2 of main lease.pdf.", True),
        ("One is a scan (other.pdf).", True),
        ('Run `tool [in.csv]` on ["a.txt"] [-o b.csv]', True),
        ("1. Run\n   ```\n   x = [in.csv]\n   ```", True),
        ("[main lease.pdf, page 2; page 3]", False),
        ("[main lease.pdf, page 2, 3]", False),
        ("[main lease.pdf, section 2, pg. 3]", False),
        ("[page 3, main lease.pdf]", False),
        ("Page 3 of main lease.pdf", False),
        ("| main lease.pdf | page 3 |", False),
        ("main lease.pdf — p. 3", False),
        ("[main lease.pdf](main%20lease.pdf), page 3", False),
        ("_made-up.pdf_, page 9", False),
        ("[made-up.pdf][notes.md]", False),
        ("900 (made-up.pdf)", False),
        ("[main lease.pdf:2] [notes.md:1] [main lease.pdf, 2024]", True),
        ("See main lease.pdf: 900 a month", True),
        ("[main lease.pdf:99]", False),
        ("(main lease.pdf:2-3)", False),
        ("[main lease.pdf#3]", False),
        ("[main lease.pdf, 3]", False),
        ("[It](made-up.pdf)", False),
        ("According to made-up.pdf, 900", False),
        ("Sources: notes.md, made-up.pdf", False),
        ("## References\n\n1. notes.md\n2. made-up.pdf", False),
        ("[^1]: made-up.pdf", False),
    ],
)
def test_only_what_was_read_can_be_cited(documents, answer, passes):
    team, _ = desk({"billing": [call("list_files"), SEARCH, answer, "Mended."]}, billing=READER)
    assert team.run("invoice", files=[documents]).answer == (answer if passes else "Mended.")


@on_both_engines
def test_a_lead_cites_what_its_subtask_read_and_the_run_lists_that(documents):
    cited = "900 [main lease.pdf, page 2]"
    script = {"supervisor": [delegate(("a", "billing", "Find")), "[x.pdf, page 9]", cited]}
    team, model = desk(script | {"a": [SEARCH, cited]}, billing=READER)
    run = team.run("Go", files=[documents])
    assert run.answer == cited and "has not read: x.pdf at 9" in seen_by(model, "root")[-1].last
    assert run.model_dump()["sources"] == [
        {"path": "2024/main lease.pdf", "unit": "page", "number": 2},
        {"path": "2024/notes.md"},
    ]
    assert [*run.unread] == ["2024/other.pdf"] and team.replay(run.id) is None


def test_a_report_in_a_file_is_checked_and_one_that_stays_wrong_is_never_done(documents):
    report = call("write_file", path="report.md", content="900 [made-up.pdf, page 99]")
    team, _ = desk({"billing": [SEARCH, report, *["See report.md."] * 3]}, billing=READER)
    run = team.run("invoice", files=[documents])
    assert run.status == "failed" and "made-up.pdf at 99, in report.md" in run.reason


def test_knowledge_must_be_searched_before_it_is_cited_and_a_later_turn_may_cite_it_again(
    documents, encoder
):
    cited, search = "900 [main lease.pdf, page 2]", call("search_knowledge", query="rent")
    team, model = desk({"billing": [cited, search, cited, cited]}, billing={"knowledge": documents})
    assert [team.run("invoice", thread="t").answer for _ in range(2)] == [cited] * 2
    assert len(model.seen) == 4


def test_a_pdf_that_was_shown_whole_can_be_cited_up_to_its_last_page(documents):
    team, _ = desk({"billing": ["[main lease.pdf, page 4]", "[main lease.pdf, page 3]"]})
    assert "page 3" in team.run("invoice", files=[documents / "2024/main lease.pdf"]).answer


def test_what_another_tool_found_can_be_cited_and_a_run_with_no_documents_is_not_checked(documents):
    def look_up() -> str:
        """Search the web."""
        return "census.pdf says 900"

    cited = "[census.pdf, page 4]"
    team, _ = desk({"billing": [call("look_up"), cited, cited]}, billing={"tools": [look_up]})
    assert team.run("invoice", files=[documents]).answer == team.run("invoice").answer == cited


def test_a_nested_teams_sources_are_the_outer_runs(documents):
    inner, _ = desk({"billing": [SEARCH, "[x.pdf]", "[notes.md]"]}, billing=READER)
    run = nested(inner).run("invoice", files=[documents])
    assert run.answer == "[notes.md]" and len(run.sources) == 2


@pytest.mark.parametrize(
    ("cited", "passes"),
    [
        ("[main lease.pdf, page 3]", True),
        ("[main lease.pdf, page 4]", False),
        ("[ease.pdf]", False),
    ],
)
def test_a_name_that_another_tool_gave_does_not_cover_everything(documents, cited, passes):
    def ls() -> str:
        """List the files."""
        return "2024/main lease.pdf"

    team, _ = desk({"billing": [call("ls"), cited, "Mended."]}, billing={"tools": [ls]})
    assert team.run("invoice", files=[documents]).answer == (cited if passes else "Mended.")


def test_a_page_of_one_file_does_not_cover_another_whose_name_ends_alike(documents):
    (documents / "lease.pdf").write_bytes(pdf_of("A", "B", "The rent is 5"))
    turns = [SEARCH, "[main lease.pdf, page 3]", "[lease.pdf, page 3]"]
    team, _ = desk({"billing": turns}, billing=READER)
    assert team.run("invoice", files=[documents]).answer == turns[-1]


def test_the_guide_counts_as_read_and_beside_code_only_documents_are_checked(documents):
    (documents / "AGENTS.md").write_text("Use cents.")
    usage = "Usage: tool [input.csv]. Data source: rows.csv"
    turns = [usage, "[AGENTS.md]", "[x.pdf, page 1]", usage]
    team, _ = desk({"billing": turns}, billing=READER)
    assert team.run("invoice", files=[documents]).answer == "[AGENTS.md]"
    (documents / "tool.py").touch()
    assert team.run("invoice", files=[documents]).answer == usage
