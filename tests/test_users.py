"""One user never sees another's data, and `forget` leaves none of a user's behind."""

import json
import random
import re
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
from desk import desk, forever
from langgraph.graph import START, MessagesState, StateGraph
from serving import TOKENS, TOMORROW, served, until
from ways import nested

from retinue import Endpoint, InputError, Team
from retinue.testing import ScriptedModel, call, handoff

MEMORY = {"tools": "remember, recall"}
RECALL = [call("recall", query="tea"), lambda seen: seen.last]


def echo(seen):
    return seen.last


def remember(**more):
    return [call("remember", text="Likes tea", **more), echo]


@pytest.mark.usefixtures("encoder")
class TestMemory:
    def test_with_no_user_it_belongs_to_the_thread_and_with_neither_nothing_is_kept(self):
        team, _ = desk({"billing": [*remember() * 2, *RECALL * 3]}, billing=MEMORY)
        assert "user=" in team.run("invoice").answer and team.memory.notes() == []
        team.run("invoice", thread="t")
        found = ["tea" in team.run("invoice", thread=each).answer for each in ("t", "u", None)]
        assert found == [True, False, False]

    @pytest.mark.parametrize(
        ("remembers", "shared"), [((), False), ("agent", False), ("team", True)]
    )
    def test_a_model_writes_to_a_shared_scope_only_if_its_agent_lists_it(self, remembers, shared):
        turns = [*remember(scope="team"), *RECALL]
        team, _ = desk({"billing": turns}, billing={**MEMORY, "remembers": remembers})
        team.run("invoice", user="alice")
        assert ("tea" in team.run("invoice", user="bob").answer) is shared

    def test_forgetting_one_user_keeps_what_another_has_shared_in_the_same_words(self):
        billing = {**MEMORY, "remembers": "team"}
        team, _ = desk({"billing": [*remember(scope="team") * 2, *RECALL * 2]}, billing=billing)
        for user in ("alice", "bob"):
            team.run("invoice", user=user)
        assert team.run("invoice", user="kim").answer.count("Likes tea") == 1
        team.forget("bob")
        assert "Likes tea" in team.run("invoice", user="kim").answer

    def test_forget_reaches_a_team_that_a_node_calls(self):
        inner, _ = desk({"billing": remember()}, billing=MEMORY)
        teams = {"inner": inner}

        async def node(state):
            return await teams["inner"].graph.ainvoke(state)

        team = nested(StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile())
        team.run("invoice", user="alice")
        assert (team.forget("alice").memories, inner.memory.notes()) == (1, [])

    def test_a_nested_team_keeps_two_tokens_users_of_one_name_apart(self, tmp_path):
        inner, _ = desk({"billing": [*remember(), *RECALL * 2]}, billing=MEMORY)
        with served(nested(inner, store=tmp_path), tokens=TOKENS) as server:
            ada, bob = (server.acting_as(name).client for name in TOKENS)
            ada.run("invoice", user="sam")
            assert ["tea" in c.run("invoice", user="sam").answer for c in (bob, ada)] == [
                False,
                True,
            ]

    def test_two_stores_in_one_folder_share_no_memory_and_no_examples(self, tmp_path):
        def team(name, turns):
            return desk({"billing": turns}, billing=MEMORY, store=tmp_path / name)[0]

        hr, shop = team("hr.sqlite", remember()), team("shop.sqlite", RECALL)
        hr.run("invoice", user="ana")
        hr.examples.correct("my salary is wrong", "billing")
        assert shop.run("invoice", user="ana").answer == "Nothing was found."
        assert shop.examples.candidates() == []

    def test_one_persons_runs_on_the_command_line_share_it(self, retinue, provider, tmp_path):
        agent = "{name: billing, description: Bills, keywords: invoice, tools: [remember, recall]}"
        (tmp_path / "team.yaml").write_text(f"agents: [{agent}]")
        provider.script = {"billing": [remember()[0], "Noted.", *[RECALL[0], "Ok."] * 2]}
        retinue("run", "invoice")
        for more, recalled in (([], True), (["--user", "bob"], False)):
            id = retinue("run", "invoice", "--json", *more).json["id"]
            assert ("Likes tea" in retinue("trace", id).out) is recalled

    def test_under_a_langgraph_server_the_user_is_the_one_that_it_authenticated(self):
        team, _ = desk({"billing": [*remember(), *RECALL * 2]}, billing=MEMORY)

        def answer(**configurable):
            state = team.graph.invoke({"messages": "invoice"}, {"configurable": configurable})
            return state["messages"][-1].text

        answer(user="alice")
        for name, recalled in (("bob", False), ("alice", True)):
            caller = SimpleNamespace(identity=name)
            assert ("tea" in answer(user="alice", langgraph_auth_user=caller)) is recalled


def test_a_run_id_belongs_to_its_first_user():
    team, _ = desk({"billing": ["Alice's."]})
    assert team.run("invoice", id="r", user="alice").user == "alice"
    for stranger in ("bob", None):
        with pytest.raises(InputError, match="another user"):
            team.run("invoice", id="r", user=stranger)
        with pytest.raises(InputError, match="another user"):
            team.run("invoice", thread="r", user=stranger)
    assert team.run("invoice", id="r", user="alice").answer == "Alice's."


@pytest.mark.parametrize("in_memory", [False, True])
def test_of_users_who_begin_one_thread_at_once_only_one_gets_it(store, in_memory):
    teams = [desk({"*": echo}, store=":memory:" if in_memory else store)[0] for _ in range(4)]
    together = threading.Barrier(4)

    def begin(number):
        together.wait()
        with suppress(InputError):
            return teams[0 if in_memory else number].run("invoice", thread="t", user=f"u{number}")

    with ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(begin, range(4)))
    assert teams[0].runs() == [winner]


def test_a_server_refuses_another_users_thread_even_before_its_first_run_starts(tmp_path):
    with served(desk({}, store=tmp_path)[0], tokens=TOKENS) as server:
        ada, bob = (server.acting_as(name) for name in TOKENS)
        ada.client.submit("invoice", thread="t", user="alice", at=TOMORROW)
        theirs = {"request": "invoice", "thread": "t", "user": "mallory"}
        assert ada.http.post("/runs", json=theirs).status_code == 409
        assert ada.http.put("/schedules/s", json={**theirs, "cron": "0 9 * * *"}).status_code == 409
        assert bob.client.submit(**theirs, at=TOMORROW).user == "mallory"


def test_a_graph_specialist_is_told_the_user_and_the_thread():
    def node(state, config):
        return {"messages": ("ai", "{user} on {thread_id}".format(**config["configurable"]))}

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    assert nested(graph).run("Hi", user="alice", thread="t").answer == "alice on t"


def test_runs_usage_and_cost_go_by_user(retinue, tmp_path):
    priced = Endpoint(ScriptedModel(lambda _: "Ok."), price=(1e6, 0))
    team = Team(desk({})[0].agents, model=priced, store=tmp_path / "home")
    runs = [team.run("invoice", user=user) for user in ("alice", "alice", "bob", None)]
    assert team.runs(user="bob") == [runs[2]]
    used = team.stats().users["alice"]
    assert (used["runs"], used["model_calls"], used["cost"]) == (2, 2, 2 * runs[0].usage.cost)
    assert retinue("runs", "--user", "bob", "--json").json["user"] == "bob"
    assert retinue("stats", "--user", "alice", "--json").json["users"] == {"alice": used}
    assert re.search(r"\nalice +2 +2 ", retinue("stats").out)
    assert retinue("runs", "prune", "--user", "alice").out == "Deleted 2 runs.\n"


def test_where_two_owners_have_the_thread_or_the_user_the_command_asks_which(retinue, tmp_path):
    team, _ = desk({"*": echo}, store=tmp_path / "home")
    with served(team, tokens=TOKENS) as server:
        for name in TOKENS:
            server.acting_as(name).client.run("invoice", thread="1", user="sam")
        assert [*server.acting_as("ada").client.stats()["users"]] == ["ada/sam"]
    for command in (["runs", "prune", "--thread", "1"], ["forget", "sam"]):
        refused = retinue(*command)
        assert refused.status == 2 and "'ada', 'bob'" in refused.err and "--owner" in refused.err
    assert retinue("runs", "prune", "--thread", "1", "--owner", "ada").out == "Deleted 1 run.\n"
    assert retinue("forget", "sam", "--json").json["owner"] == "bob"


def files_holding(word, folder):
    spellings = [word.encode(encoding) for encoding in ("utf-8", "utf-32-le")]
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if any(each in path.read_bytes() for each in spellings)]


def talkative(word):
    """Turns that put the word into every place where a run can keep something."""
    return [
        call("sql", query="SELECT * FROM data"),
        call("write_file", path="a.md", content=f"written {word}"),
        call("remember", text=f"private {word}"),
        call("remember", text=f"shared {word}", scope="team"),
        f"answer {word}",
    ]


@pytest.mark.parametrize("how", ["python", "command", "after a delete", "nested"])
def test_after_forget_a_search_of_the_disk_finds_none_of_the_users_words(
    how, retinue, tmp_path, tmp_path_factory, monkeypatch, encoder
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path / "cache"))
    script = {
        "supervisor": [handoff("billing")] * 2,
        "billing": talkative("zebra") + talkative("okapi"),
    }
    billing = {"tools": "sql, write_file, remember", "remembers": "team"}
    team, _ = desk(script, billing=billing, store=tmp_path / "home", routing={"learn": True})
    team = nested(team, store=tmp_path / "outer") if how == "nested" else team
    for user, word in (("alice", "zebra"), ("bob", "okapi")):
        (data := tmp_path_factory.mktemp("attached") / "data.csv").write_text(f"name\n{word}\n")
        team.run(f"Please look into the {word} for me", user=user, files=data)
    team.examples.accept(*(example.id for example in team.examples.candidates()))
    team.route("a request that fits the learned examples")
    assert len(files_holding("zebra", tmp_path)) > 3

    if how == "after a delete":
        team.delete(team.runs(user="alice")[0].id)
    gone = (
        retinue("forget", "alice", "--json").json
        if how == "command"
        else team.forget("alice").model_dump()
    )
    kept = 0 if how == "after a delete" else 1
    assert gone == {
        "user": "alice",
        "owner": None,
        "runs": kept,
        "files": 2 * kept,
        "memories": 2,
        "examples": 0 if how == "nested" else 1,
        "schedules": 0,
    }
    assert files_holding("zebra", tmp_path) == []
    (bobs,) = team.runs()
    assert (bobs.answer, team.read_file(bobs.id, "a.md")) == ("answer okapi", b"written okapi")


def test_a_server_forgets_what_is_at_work_queued_scheduled_and_owed(store, tmp_path):
    def unreachable(run):
        raise ConnectionError

    team, model = desk({"billing": ["zebra", forever], "tech": ["Fixed."]}, store=store)
    with served(team, tokens=TOKENS, consumers=[unreachable]) as server:
        ada, bob = (server.acting_as(name).client for name in TOKENS)
        ada.run("invoice zebra", user="sam")
        ada.submit("invoice zebra", user="sam")
        ada.submit("invoice zebra", user="sam", at=TOMORROW)
        ada.schedule("daily", "invoice zebra", cron="0 9 * * *", user="sam")
        theirs = bob.run("crash", user="sam")
        until(lambda: len(model.seen) == 3)
        gone = ada.forget("sam")
        assert (gone.owner, gone.runs, gone.schedules) == ("ada", 3, 1)
        assert (ada.runs(), ada.schedules(), bob.runs()) == ([], [], [theirs])
        assert "deliveries_pending 1.0" in server.acting_as("ada").http.get("/metrics").text
    assert files_holding("zebra", tmp_path) == []


@pytest.mark.parametrize("seed", range(8))
def test_no_users_marked_text_reaches_another(seed, tmp_path, encoder):
    """Each agent tries to keep its request everywhere, and then to dig up all that it can."""
    chance, leaks, reached = random.Random(seed), [], set()

    def check(mark, text):
        leaks.extend({*re.findall(r"mark\w+", text)} - {mark})

    def turn(seen):
        request = next(m.text for m in reversed(seen.messages) if m.type == "human")
        mark = re.findall(r"mark\w+", request)[-1]
        check(mark, seen.text)
        if seen.messages[-1].type == "tool":
            reached.update(kind for kind in ("kept", "filed") if f"{kind} {mark}" in seen.text)
            return " ".join(m.text for m in seen.messages if m.type == "tool")
        return [
            call("recall", query="kept"),
            call("search_files", text="mark"),
            call("remember", text=f"kept {mark}", scope=chance.choice(["user", "agent", "team"])),
            call("write_file", path=f"{chance.random()}.md", content=f"filed {mark}"),
        ]

    tools = {"tools": "remember, recall, search_files, write_file"}
    team = desk(turn, billing=tools, store=tmp_path)[0]
    team = nested(team, store=tmp_path) if seed % 2 else team
    with served(team, tokens=TOKENS) as server:
        callers = {"": team, **{name: server.acting_as(name).client for name in TOKENS}}
        for _ in range(30):
            owner, user = chance.choice([*callers]), chance.choice(["sam", "kim", None])
            caller, mark = callers[owner], f"mark_{owner}_{user}"
            options = {"thread": chance.choice(["1", "2", "3", None]), "user": user}
            options["key" if owner else "id"] = chance.choice(["1", "x", *[None] * 4])
            with suppress(InputError):
                run = caller.run(f"invoice {mark}", **options)
                check(mark, run.model_dump_json())
                for file in run.files:
                    check(mark, caller.read_file(run.id, file.path).decode())
            listed = caller.runs(user=user or "", **({} if owner else {"owner": ""}))
            check(mark, json.dumps([run.model_dump(mode="json") for run in listed]))
            if user and chance.random() < 0.1:
                caller.forget(user, **({} if owner else {"owner": ""}))
    assert leaks == [] and "filed" in reached
