"""The routes that the console is built on."""

import pytest
from desk import desk
from serving import TOKENS, Gate, echo, served, until

from retinue.testing import call, delegate

APPROVERS = {"bob": ["ada"]}


def listed(server, **query):
    return [run["request"] for run in server.http.get("/runs", params=query).json()]


def test_runs_are_found_by_any_agent_that_took_part_and_by_words(store):
    script = {"supervisor": [delegate(("a", "tech", "Look")), "Größe 100%"], "tech": echo}
    team, _ = desk({**script, "billing": echo}, store=store)
    with served(team) as server:
        for request in ("Plan it", "invoice a_b", "ÉTÉ crash"):
            server.client.run(request)
        assert listed(server, agent="tech") == ["Plan it", "ÉTÉ crash"]
        assert listed(server, agent="tec") == listed(server, text="agent") == []
        assert listed(server, text="CRASH été") == ["ÉTÉ crash"]
        assert listed(server, text="GRÖSSE") == listed(server, text="%") == ["Plan it"]
        assert listed(server, text="_") == listed(server, text="a_b\0") == ["invoice a_b"]
        stats = server.http.get("/stats", params={"agent": "billing"}).json()
        assert (stats["team"]["runs"], [*stats["agents"]]) == (1, ["supervisor", "billing"])


def test_an_approval_is_in_the_inbox_while_the_rest_of_its_run_is_at_work(store):
    script = {
        "supervisor": [delegate(("a", "billing", "Pay"), ("b", "tech", "Look")), "Done."],
        "billing": [call("refund", order=2**63), echo],
        "tech": (gate := Gate()),
    }
    team, _ = desk(script, billing={"approve": "refund"}, store=store)
    with served(team, tokens=TOKENS, approvers=APPROVERS) as server:
        ada, bob = server.acting_as("ada"), server.acting_as("bob")
        run = ada.client.submit("Go", user="kim")
        (waiting,) = until(lambda: bob.http.get("/inbox").json())
        assert (waiting["id"], waiting["owner"], waiting["user"]) == (run.id, "ada", "kim")
        assert waiting["questions"][0]["arguments"] == [
            {"name": "order", "text": str(2**63), "is_json": True, "outline": None}
        ]
        assert ada.http.get("/inbox").json() == []  # the owner may not approve
        assert listed(ada, agent="tech", status="running") == ["Go"]
        bob.client.answer(run.id, {"q1": "yes"})
        assert bob.http.get("/inbox").json() == []
        answers = ada.http.get(f"/runs/{run.id}/answers").json()
        assert answers == {"q1": {"by": "bob", "decision": "yes"}}
        gate.open()
        assert ada.client.result(run.id).answer == "Done."


@pytest.mark.parametrize("approvers", [{"ada": ["ada"]}, APPROVERS], ids=["stranger", "approver"])
def test_one_token_reaches_nothing_of_anothers_but_the_approvals_that_it_may_give(
    tmp_path, approvers
):
    turns = [call("ask_user", question="Which secret?"), call("refund", order=7), "secret"]
    team, _ = desk({"billing": turns}, billing={"approve": "refund"}, store=tmp_path)
    with served(team, tokens=TOKENS, approvers=approvers) as server:
        ada, bob = server.acting_as("ada"), server.acting_as("bob")
        run = ada.client.resume(ada.client.run("invoice").id, "the secret one")
        views = ("overview", "entries", "entries?task=root", "messages", "answers")
        paths = ["/inbox", "/stats", "/runs", "/me", *(f"/runs/{run.id}/{view}" for view in views)]
        assert {server.http.get(path).status_code for path in paths} == {401}
        assert {ada.http.get(path).status_code for path in paths} == {200}
        replies = [bob.http.get(path) for path in paths]
        assert "secret" not in "".join(reply.text for reply in replies)
        assert listed(bob, text="secret") == listed(bob, agent="billing") == []
        may = 200 if "bob" in approvers else 404
        assert [reply.status_code for reply in replies[4:]] == [may, 404, 404, 404, may]
        assert (len(replies[0].json()), replies[1].json()["team"]["runs"]) == (may == 200, 0)


def test_an_overview_is_sent_again_only_once_the_run_has_moved_on(tmp_path):
    team, _ = desk({"billing": [call("ask_user", question="Which?"), "**Done**"]}, store=tmp_path)
    with served(team) as server:
        path = f"/runs/{(run := server.client.run('invoice')).id}/overview"
        known = {"if-none-match": server.http.get(path).headers["etag"]}
        assert server.http.get(path, headers=known).status_code == 304
        assert server.http.get("/stats").json()["team"]["model_calls"] == 1
        server.client.resume(run.id, "That one")
        assert "<strong>Done</strong>" in server.http.get(path, headers=known).json()["answer_html"]
        assert server.http.get("/stats").json()["team"]["model_calls"] == 2


def test_the_entries_of_a_run_come_in_pages(tmp_path, monkeypatch):
    team, _ = desk({"billing": [call("refund", order=7), "Done."]}, store=tmp_path)
    with served(team) as server:
        path = f"/runs/{server.client.run('invoice').id}/entries"
        whole = server.http.get(path).json()
        monkeypatch.setattr("retinue.server.viewing._EVENTS_IN_A_PAGE", 3)
        entries, after = [], 0
        while after is not None:
            page = server.http.get(path, params={"after": after}).json()
            entries, after = entries + page["entries"], page["next"]
        assert entries == whole["entries"] and entries[-1]["text"] == "Done."
        assert server.http.get(path, params={"task": "nope"}).status_code == 404


def test_a_store_that_was_moved_without_its_files_says_so(tmp_path):
    script = {"billing": [call("write_file", path="a.md", content="x"), "Done."]}
    team, _ = desk(script, billing={"tools": ["write_file"]}, store=tmp_path / "runs.sqlite")
    with served(team) as server:
        run = server.client.run("invoice")
        (tmp_path / "runs.sqlite-files" / "contents" / run.files[0].digest).unlink()
        for route in ("files/a.md", "diff"):
            response = server.http.get(f"/runs/{run.id}/{route}")
            assert response.status_code == 404 and "folder of files" in response.text


def test_what_a_test_case_has_asked_is_in_no_inbox(tmp_path):
    team, _ = desk(lambda _: call("refund", order=7), billing={"approve": "refund"}, store=tmp_path)
    assert team.test([{"request": "invoice", "status": "needs_input"}])
    run = team.run("invoice")
    with served(team) as server:
        assert [waiting["id"] for waiting in server.http.get("/inbox").json()] == [run.id]
