"""Memory between runs, the knowledge base, and searching a run's results."""

import os

import pytest
from desk import desk
from documents import pdf_of
from langgraph.store.memory import InMemoryStore
from serving import TOKENS, served

from retinue import ConfigError, InputError, Plan
from retinue.testing import call

pytestmark = pytest.mark.usefixtures("encoder")

MEMORY = {"tools": ["remember", "recall"], "remembers": ["agent", "team"]}


def echo(seen):
    return seen.last


def remembering(turns, **settings):
    return desk({"billing": [turns, "Noted."]}, billing=MEMORY, **settings)[0]


def recalled(query, request="invoice", user=None, **settings):
    team, _ = desk(
        {"*": [call("recall", query=query), echo]}, billing=MEMORY, tech=MEMORY, **settings
    )
    return team.run(request, user=user).answer


def test_memories_outlive_the_team_and_are_found_by_meaning_and_by_keyword(tmp_path):
    facts = [
        "The customer is allergic to peanuts",
        "Ticket ZX-9917 is still open",
        "Her dog is called Rex",
    ]
    turn = [call("remember", text=fact, scope="agent") for fact in facts]
    remembering(turn, store=tmp_path).run("invoice")
    assert recalled("which foods must we avoid?", store=tmp_path).split("\n")[1] == facts[0]
    assert recalled("9917", store=tmp_path).split("\n")[1] == facts[1]
    assert recalled("quantum chromodynamics", store=tmp_path) == "Nothing was found."


def test_each_scope_is_seen_only_by_its_own(tmp_path):
    turn = [
        call("remember", text=f"fact for {scope}", scope=scope)
        for scope in ("agent", "team", "user")
    ]
    remembering(turn, store=tmp_path).run("invoice", user="anna.b")

    def scopes(**who):
        found = recalled("fact", store=tmp_path, **who)
        return {scope for scope in ("agent", "team", "user") if f"for {scope}" in found}

    assert scopes(user="anna.b") == {"agent", "team", "user"}
    assert scopes(user="anna") == scopes() == {"agent", "team"}
    assert scopes(request="crash", user="anna.b") == {"team", "user"}
    assert scopes(name="another", user="anna.b") == set()


def test_a_servers_tokens_share_no_memory_in_any_scope(tmp_path):
    turn = [call("remember", text=f"fact for {s}", scope=s) for s in ("agent", "team", "user")]
    recall = [call("recall", query="fact"), echo]
    team, _ = desk({"billing": [turn, "Noted.", *recall * 2]}, billing=MEMORY, store=tmp_path)
    with served(team, tokens=TOKENS) as server:
        ada, bob = (server.acting_as(name).client for name in TOKENS)
        ada.run("invoice", user="sam")
        assert bob.run("invoice", user="sam").answer == "Nothing was found."
        assert ada.run("invoice", user="sam").answer.count("fact for") == 3


def test_users_list_and_delete_what_is_stored(retinue, tmp_path):
    turn = [
        call("remember", text="Likes tea"),
        call("remember", text="Likes tea"),
        call("remember", text="Opens at 9", scope="team"),
    ]
    team = remembering(turn, store=tmp_path / "home")
    team.run("invoice", user="ana")
    assert sorted((note.scope, note.owner, note.text) for note in team.memory.notes()) == [
        ("team", "team", "Opens at 9"),
        ("user", "ana", "Likes tea"),
    ]
    with pytest.raises(InputError, match="Nothing stored"):
        team.memory.delete(team.memory.notes()[0].id, "unknown")
    assert retinue("memory", "delete", "--owner", "ana").out == "Deleted 1 item.\n"
    assert retinue("memory", "list", "--json").json["text"] == "Opens at 9"


async def test_under_a_host_it_is_kept_in_the_hosts_store():
    store = InMemoryStore()
    await (
        remembering(call("remember", text="Likes tea"))
        .compile(store=store)
        .ainvoke({"messages": "invoice"}, {"configurable": {"user": "ana"}})
    )
    assert "Likes tea" in recalled("tea", user="ana", memory=store)


@pytest.fixture
def library(tmp_path):
    folder = tmp_path / "docs"
    (folder / "staff").mkdir(parents=True)
    (folder / "returns.md").write_text(
        "# Shipping\n\nWe post daily.\n\n# Returns\n\nGoods can be sent back within 45 days.\n"
    )
    (folder / "staff/café.txt").write_text("The café opens at seven.\r\n", "utf-16")
    (folder / "broken.pdf").write_text("no PDF")
    (folder / "warranty.pdf").write_bytes(pdf_of("", "The warranty covers water damage."))
    return folder


def librarian(folder, query=""):
    turns = [call("search_knowledge", query=query), echo]
    return desk(
        {"billing": turns},
        billing={"tools": "search_knowledge"},
        knowledge=folder,
        store=folder.parent,
    )[0]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        (
            "how long do I have to return something?",
            "[returns.md, line 7]\n# Returns\n\nGoods can be",
        ),
        ("I dropped it in the bath, is that covered?", "[warranty.pdf, page 2]\nThe warranty"),
        ("CAFÉ", "[staff/café.txt, line 1]\nThe café opens"),
    ],
)
def test_passages_come_with_their_sources(library, query, found):
    assert librarian(library, query).run("invoice").answer.startswith(found)


def test_only_what_changed_is_indexed_again(library, caplog):
    assert librarian(library).memory.index() == ["returns.md", "staff/café.txt", "warranty.pdf"]
    assert "leaves out broken.pdf" in caplog.text
    (library / "returns.md").write_text("No returns at all.")
    (library / "staff/café.txt").unlink()
    os.utime(library / "warranty.pdf")
    team = librarian(library, "returns, café")
    assert team.memory.index() == ["returns.md"]
    assert {note.owner for note in team.memory.notes("knowledge")} == {"returns.md", "warranty.pdf"}
    assert team.run("invoice").answer == (
        "[returns.md, line 1]\nNo returns at all.\n\n"
        "[Not searched: broken.pdf (it is damaged, or not what its name says). "
        "Say so if the answer may depend on that.]"
    )


def test_a_knowledge_base_must_be_there(tmp_path):
    with pytest.raises(ConfigError, match="needs a folder"):
        desk({}, billing={"tools": "search_knowledge"})
    with pytest.raises(ConfigError, match="is not a folder"):
        desk({}, knowledge=tmp_path / "none")


def test_an_agent_searches_the_results_of_earlier_tasks():
    script = {
        "billing": ["The supplier went bankrupt.", "It rained."],
        "tech": [call("search_results", query="insolvent vendor"), echo],
    }
    team, _ = desk(script, tech={"tools": "search_results"})
    run = team.run("Go", plan=Plan.sequence(("billing", "1"), ("billing", "2"), ("tech", "3")))
    assert run.answer.startswith("[task billing, by billing]\nThe supplier went bankrupt.")
