"""Documents are read and searched as text, in the workspace and in a knowledge folder."""

import io
import re
import sys
import zipfile

import pytest
from desk import desk, seen_by
from documents import docx_of, encrypted, pdf_of, pptx_of, with_a_scanned_page, xlsx_of
from langgraph.store.memory import InMemoryStore

from retinue import Agent, ConfigError, Plan, Team
from retinue.testing import ScriptedModel, call
from retinue.toolkit.documents import document as limits
from retinue.toolkit.documents import reader

PAGE = (
    "<html><head><style>p {color: teal}</style></head><body><h1>Café rules</h1>"
    '<form><p class="note">No <b>walrus</b> on the terrace.</p></form></body></html>'
)
DOCUMENTS = {
    "lease.pdf": pdf_of("The rent is due monthly.", "", "A walrus may not be kept."),
    "policy.docx": docx_of(("Leave", "R&D has 30 days."), ("Pets", "One *walrus* per desk.")),
    "pitch.pptx": pptx_of(("Plan", "Grow fast", ""), ("Risks", "A walrus shortage", "Smile")),
    "costs.xlsx": xlsx_of(Rent=[["month", "sum"], ["May", 900]], Food=[["who"], ["walrus"]]),
    "rules.html": PAGE.encode(),
    "stock.csv": "article;quantité\r\nwalrus à la crème brûlée;3\r\nthé glacé;2\r\n".encode(
        "cp1252"
    ),
    "notes.md": b"# Notes\n\nFeed the walrus.\n",
}
SOURCES = [
    "[costs.xlsx, sheet 2 (Food)]",
    "[lease.pdf, page 3]",
    "[pitch.pptx, slide 2]",
    "[policy.docx, page 2]",
]
UNREADABLE = {
    "scan.pdf": (with_a_scanned_page(pdf_of()), "may be a scan"),
    "locked.pdf": (encrypted(pdf_of("walrus")), "encrypted"),
    "locked.docx": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "encrypted"),
    "torn.docx": (DOCUMENTS["policy.docx"][:3000], "damaged"),
    "torn.pdf": (DOCUMENTS["lease.pdf"][:100], "damaged"),
    "half.pdf": (with_a_scanned_page(pdf_of("Signed below.")), "no text on page 2"),
}
TOOLS = ["read_file", "search_files", "edit_file", "search_knowledge"]


@pytest.fixture
def ask(tmp_path):
    """Gives the result of each call, with the files both attached and as the team's knowledge."""

    def results(files, *calls, **settings):
        folder = filled(tmp_path / "folder", files)
        script = {"billing": [*calls, "Done."]}
        team, model = desk(script, billing={"tools": TOOLS}, knowledge=folder, **settings)
        team.run("invoice", files=[folder / name for name in files if "/" not in name])
        return [each.text for each in model.seen[-1].messages if each.type == "tool"]

    return results


def filled(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read(path, **more):
    return call("read_file", path=path, **more)


def consult(**arguments):
    return call("search_knowledge", **arguments)


def test_a_document_reads_as_its_text_with_pages_and_headings(ask):
    names = ["lease.pdf", "policy.docx", "pitch.pptx", "costs.xlsx", "rules.html"]
    pdf, word, slides, sheets, page = ask(DOCUMENTS, *map(read, names))
    assert pdf == (
        "[lease.pdf, page 1]\nThe rent is due monthly.\n\n[lease.pdf, page 2]\n(No text.)\n\n"
        "[lease.pdf, page 3]\nA walrus may not be kept."
    )
    assert word.startswith("[policy.docx, page 1]\n# Leave\n\nR&D has 30 days.")
    assert "[pitch.pptx, slide 2]\n## Risks" in slides and "Notes: Smile" in slides
    assert "[costs.xlsx, sheet 1 (Rent)]\n| month | sum |" in sheets
    assert page.startswith("[rules.html]\n# Café rules\n\nNo **walrus**") and "teal" not in page


def test_a_long_document_is_read_by_its_own_pages_and_a_long_sheet_by_lines(ask):
    files = {
        "long.pdf": pdf_of(*[f"Clause {n} " + "words " * 700 for n in range(1, 6)]),
        "rows.xlsx": xlsx_of(All=[[f"row {n}", n] for n in range(900)], Last=[["end"]]),
    }
    first, fifth, beyond, sheet, hit, rest = ask(
        files,
        *(read("long.pdf", page=page) for page in (1, 5, 6)),
        read("rows.xlsx"),
        call("search_files", text="row 800"),
        read("rows.xlsx", start_line=802),
    )
    assert first.endswith("[It has 5 pages. Read on with page=3.]") and "Clause 2" in first
    assert fifth.startswith("[long.pdf, page 5]\nClause 5") and "only 5 pages" in beyond
    assert re.search(r"\[Read on with page=1, start_line=\d+\.\]$", sheet)
    assert hit == "[rows.xlsx, sheet 1 (All), line 802] | row 800 | 800 |"
    assert rest.startswith("[rows.xlsx, sheet 1 (All), lines 802-901]\n| row 800 |")
    assert rest.endswith("Read on with page=2.]")


def test_a_search_of_the_workspace_finds_a_word_in_every_format(ask):
    searches = (call("search_files", text=text) for text in ("Walrus", "one walrus per", "r&d"))
    found, across_bold, with_a_sign = ask(DOCUMENTS, *searches)
    assert all(f"{source} " in found for source in [*SOURCES, "[rules.html, line 3]"])
    assert "stock.csv:2: walrus à la crème brûlée;3" in found and "notes.md:3: Feed" in found
    assert across_bold == "[policy.docx, page 2] One walrus per desk."
    assert with_a_sign == "[policy.docx, page 1] R&D has 30 days."


def test_the_knowledge_base_finds_a_word_in_every_format_and_gives_more_hits(ask, encoder):
    first, second = ask(DOCUMENTS, consult(query="walrus"), consult(query="walrus", page=2))
    lines = ["[rules.html, line 3]", "[stock.csv, line 1]", "[notes.md, line 3]"]
    shown = [line for line in f"{first}\n{second}".splitlines() if line in SOURCES + lines]
    assert sorted(shown) == sorted(SOURCES + lines)
    assert first.endswith("[There are more. Read on with page=2.]")


def test_an_agent_lists_the_documents_opens_a_source_and_searches_in_one(ask, encoder):
    files = {f"contracts/{n}.pdf": pdf_of("Parties", f"Notice is {n} months.") for n in (1, 2)}
    listed, in_folder, opened, in_one, unknown = ask(
        files | {"notes.md": b"Notice boards\n", "logo.bin": b"\0"},
        consult(),
        consult(path="contracts/"),
        consult(path="contracts/2.pdf", page=2),
        consult(query="notice", path="contracts/1.pdf"),
        consult(path="contracts/3.pdf"),
    )
    assert in_folder == "contracts/1.pdf (2 pages)\ncontracts/2.pdf (2 pages)"
    assert listed == (
        f"{in_folder}\nlogo.bin (cannot be read: its format is not read)\nnotes.md (1 line)"
    )
    assert opened == "[contracts/2.pdf, page 2]\nNotice is 2 months."
    assert in_one.startswith("[contracts/1.pdf, page 2]") and "2.pdf" not in in_one
    assert "there is no document 'contracts/3.pdf'" in unknown and "contracts/2.pdf" in unknown


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_cannot_be_read_is_named_to_the_model_and_the_user(ask, name, caplog, encoder):
    content, why = UNREADABLE[name]
    calls = [read(name), call("search_files", text="walrus"), consult(query="walrus")]
    for result in ask({name: content}, *calls):
        assert name in result and why in result
    warnings = [line for line in caplog.messages if name in line and why in line]
    assert len(warnings) == len(calls)


def test_a_scan_or_a_raw_pdf_is_shown_to_the_model_as_it_looks(ask):
    files = {"scan.pdf": UNREADABLE["scan.pdf"][0], "lease.pdf": DOCUMENTS["lease.pdf"]}
    results = ask(files, read("scan.pdf"), read("lease.pdf", raw=True))
    assert all("[PDF 1: application/pdf" in result for result in results)


def test_the_source_of_an_html_page_can_be_read_searched_and_edited(ask):
    in_text, in_source, source, edited, after, word = ask(
        DOCUMENTS,
        call("search_files", text='class="note"'),
        call("search_files", text='class="note"', raw=True),
        read("rules.html", raw=True),
        call("edit_file", path="rules.html", old="<b>walrus</b>", new="seal"),
        read("rules.html"),
        call("edit_file", path="policy.docx", old="Leave", new="Stay"),
    )
    assert in_text == "No line matches.\n[With raw=true, there is more in: rules.html]"
    assert in_source.startswith("rules.html:1: ") and source == PAGE
    assert edited.startswith("Wrote") and "No seal on the terrace" in after
    assert "not plain text" in word


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_an_html_page_is_read_in_its_encoding(ask, encoding):
    (page,) = ask({"rules.htm": PAGE.encode(encoding)}, read("rules.htm"))
    assert page.startswith("[rules.htm]\n# Café rules")


@pytest.mark.parametrize("before", ["", "Plain words.\n" * 30_000], ids=["short", "long"])
def test_a_windows_file_is_read_and_edited_in_its_one_encoding(ask, before):
    *_, found = ask(
        {"note.txt": f"{before}The café’s fee in Bonn is 5 €.\n".encode("cp1252")},
        read("note.txt"),
        call("edit_file", path="note.txt", old="Bonn", new="Köln"),
        call("search_files", text="fee"),
    )
    assert "The café’s fee in Köln is 5 €." in found


def test_a_document_is_converted_once_whatever_its_name_and_whoever_reads(
    ask, monkeypatch, encoder
):
    converted, convert = [], reader.convert
    monkeypatch.setattr(reader, "convert", lambda *given: converted.append(1) or convert(*given))
    content, search = pdf_of("Read only once."), call("search_files", text="once")
    ask({"a.pdf": content, "b.pdf": content}, search, search, read("a.pdf"), consult(query="once"))
    assert len(converted) == 1


def padded(docx):
    with zipfile.ZipFile(packed := io.BytesIO(docx), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/padding.xml", " " * 3_000_000)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("limit", "most", "name", "content", "told"),
    [
        ("MAX_BYTES", 100, "a.pdf", pdf_of("Heavy"), "over 100 bytes"),
        ("MAX_PARTS", 2, "a.pdf", pdf_of("1", "2", "3"), "over 2 pages"),
        ("MAX_PARTS", 1, "a.pptx", pptx_of(("1", "", ""), ("2", "", "")), "over 1 pages"),
        ("MAX_CHARACTERS", 5, "a.pdf", pdf_of("Too wordy"), "over 5 characters"),
        ("MAX_UNPACKED_BYTES", 2_000_000, "a.docx", padded(docx_of(("A", "b"))), "unpacks to"),
        ("MAX_CELLS", 100, "a.xlsx", xlsx_of(A=[[1, 2]] * 60), "over 100 cells"),
        ("MAX_SECONDS", 0, "a.pdf", pdf_of(*["Slow"] * 500), "over 0 s"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_document_past_a_limit_is_refused_and_the_next_is_read(
    ask, monkeypatch, limit, most, name, content, told
):
    with monkeypatch.context() as lowered:
        lowered.setattr(limits, limit, most)
        assert told in ask({name: content}, read(name))[0]
    assert "Fine" in ask({"b.pdf": pdf_of(f"Fine {told}")}, read("b.pdf"))[0]


def test_without_the_extra_its_name_is_given_and_html_is_read_as_source(ask, monkeypatch):
    monkeypatch.setattr(reader, "find_spec", lambda _: None)
    files = {"a.docx": docx_of(("No", "extra")), "a.html": b"<p>No extra</p>"}
    word, page = ask(files, read("a.docx"), read("a.html"))
    assert '"documents" extra' in word and sys.executable not in word
    assert page.startswith("<p>No extra</p>")


def test_nothing_outside_a_knowledge_folder_or_hidden_in_it_is_read(ask, tmp_path, encoder):
    outside = filled(tmp_path / "outside", {"pay.md": b"The salary is 9000."})
    folder = filled(tmp_path / "folder", {".env.txt": b"The salary is 9000."})
    (folder / "link.md").symlink_to(outside / "pay.md")
    (folder / "linked").symlink_to(outside)
    paths = ["link.md", "linked", "linked/pay.md", "../outside/pay.md", f"{outside}/pay.md"]
    results = ask({}, consult(query="salary"), *(consult(path=p) for p in [*paths, ".env.txt"]))
    assert "link.md (links are not followed)" in results[0]
    assert not any("The salary" in result for result in results)


def test_an_agent_searches_its_own_knowledge_as_do_the_agents_that_it_creates(tmp_path, encoder):
    shared = filled(tmp_path / "shared", {"a.md": b"Everyone may know this."})
    own = filled(tmp_path / "own", {"a.md": b"Only billing may know this."})
    look = [consult(query="know"), lambda seen: seen.last]
    create = [
        call("add_agent", name="x", description="x", tools=["search_knowledge"]),
        call("delegate", subtasks=[{"id": "a", "agent": "x", "task": "Look"}]),
    ]
    team, model = desk(
        {"billing": [*create, *look], "x": look, "tech": look},
        billing={"tools": "add_agent", "knowledge": own},
        tech={"tools": "search_knowledge"},
        knowledge=shared,
    )
    team.run("Go", plan=Plan.sequence(("tech", "1"), ("billing", "2")))
    assert [seen_by(model, who)[-1].last.split("\n")[1] for who in ("billing", "x", "tech")] == [
        "Only billing may know this.",
        "Only billing may know this.",
        "Everyone may know this.",
    ]
    assert {note.owner for note in team.memory.notes("knowledge")} == {"a.md", "billing:a.md"}


def test_a_team_file_names_an_agents_knowledge_beside_itself(tmp_path, encoder):
    text = "agents:\n  - {name: legal, description: Law, keywords: law, knowledge: contracts}\n"
    filled(tmp_path, {"contracts/a.md": b"Notice is a month.", "team.yaml": text.encode()})
    model = ScriptedModel([consult(query="notice"), lambda seen: seen.last])
    team = Team.from_file(tmp_path / "team.yaml", model=model)
    assert team.memory.index() == ["a.md"]
    assert team.run("law").answer == "[a.md, line 1]\nNotice is a month."
    with pytest.raises(ConfigError, match=r"legal: knowledge: .* is not a folder"):
        Team([Agent("legal", "Law", knowledge=tmp_path / "none")], model=model)


def test_an_index_of_an_earlier_release_is_made_again_by_itself(ask, encoder):
    files, store = {"a.md": b"Goods can be returned."}, InMemoryStore()
    ask(files, consult(), memory=store)
    (item,) = store.search(("retinue",))
    old = {key: item.value[key] for key in ("version", "stamp", "digest", "encoder")}
    passages = [["line 1", text, vector] for _, text, vector in item.value["passages"]]
    store.put(item.namespace, item.key, old | {"passages": passages})
    assert ask({}, consult(query="goods"), memory=store) == [
        "[a.md, line 1]\nGoods can be returned."
    ]
