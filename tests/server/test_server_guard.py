"""Who may call a server, what each caller sees, and how bad input is refused."""

import json
import sys
from contextlib import asynccontextmanager

import httpx
import pytest
from desk import desk
from fastapi import FastAPI
from fastapi.testclient import TestClient
from serving import TOKENS, TOMORROW, echo, served

from retinue import Client, ConfigError, Server
from retinue.core.secrets import PLACEHOLDER
from retinue.testing import ask_user, call

JSON = {"content-type": "application/json"}


@pytest.fixture
def team(tmp_path):
    return desk({"tech": echo}, store=tmp_path / "runs.sqlite")[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    team, _ = desk({}, store=tmp_path_factory.mktemp("store") / "runs.sqlite")
    with served(team, tokens={}, upload_mb=1) as server:
        yield server
        assert server.client.runs() == []


def test_only_the_probes_and_the_docs_need_no_token(team):
    with served(team, tokens=TOKENS) as server:
        paths = server.http.get("/openapi.json").json()["paths"]
        for headers in ({}, {"authorization": "Bearer ada"}, {"authorization": TOKENS["ada"]}):
            let_in = [
                path
                for path in paths
                for method in paths[path]
                if server.http.request(method, path, headers=headers).status_code != 401
            ]
            assert let_in == ["/health", "/ready"]
        with pytest.raises(ConfigError, match="RETINUE_TOKEN"):
            server.client.runs()


def test_a_token_sees_only_its_own_runs_threads_files_and_schedules(tmp_path):
    script = {"billing": [ask_user("?")], "tech": ["Plum.", call("read_file", path="a.txt"), echo]}
    team, model = desk(script, tech={"tools": "read_file"}, store=tmp_path / "runs.sqlite")
    (tmp_path / "a.txt").write_text("Quince")
    with served(team, tokens=TOKENS) as server:
        ada, bob = server.acting_as("ada"), server.acting_as("bob")
        hers = ada.client.run("crash", thread="t", files=tmp_path / "a.txt", key="k")
        asking = ada.client.run("invoice")
        later = ada.client.submit("crash", at=TOMORROW)
        ada.client.schedule("daily", "crash", cron="0 0 1 1 *")
        upload = ada.http.post("/files?name=b.txt", content="Pear").json()["id"]

        answers = {"answers": {asking.questions[0].id: "So"}}
        for id in (hers.id, asking.id, later.id):
            tries = [
                bob.http.get(f"/runs/{id}{end}")
                for end in ("", "/events", "/trace", "/files/a.txt")
            ]
            tries += [bob.http.post(f"/runs/{id}/{end}") for end in ("cancel", "resume")]
            tries.append(bob.http.post(f"/runs/{id}/answers", json=answers))
            assert {(reply.status_code, reply.json()["detail"]) for reply in tries} == {
                (404, f"There is no run {id!r}.")
            }
        assert bob.client.runs() == bob.client.schedules() == []
        assert bob.http.delete("/schedules/daily").status_code == 404
        assert bob.http.post("/runs", json={"request": "x", "files": [upload]}).status_code == 422

        assert bob.client.run("crash", thread="t", key="k").id != hers.id
        assert "Plum" not in model.seen[-1].text and "Quince" not in model.seen[-1].text
        assert [run.status for run in ada.client.runs()] == ["done", "needs_input", "queued"]


def test_no_secret_reaches_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("RETINUE_TOKENS", f"ada:{TOKENS['ada']}, bob:{TOKENS['bob']}")
    monkeypatch.setenv("RETINUE_TOKEN", TOKENS["ada"])
    team, _ = desk({"billing": [ask_user("?"), "Ok"]}, store=tmp_path / "runs.sqlite")
    with served(team) as server:
        client, secret = Client(server.url), TOKENS["bob"]
        assert client.resume(client.run(f"invoice {secret}").id, secret).status == "done"
        assert client.schedule("s", secret, cron="0 0 1 1 *").request == PLACEHOLDER
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("runs.sqlite*") if path.is_file())
    assert f"invoice {PLACEHOLDER}".encode() in stored and b"0123456789abcdef" not in stored


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "shop.example"},
        {"host": "localhost.shop.example:80"},
        {"origin": "https://shop.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
def test_without_tokens_no_web_page_can_drive_it(server, headers):
    assert server.http.post("/runs", json={"request": "Hi"}, headers=headers).status_code == 403
    assert server.http.get("/runs", headers=headers).status_code == 403


@pytest.mark.parametrize("host", ["localhost:9", "127.0.0.1", "[::1]:9"])
def test_its_own_docs_page_can(server, host):
    assert server.http.get("/runs", headers={"host": host, "origin": f"http://{host}"}).is_success


async def test_without_tokens_it_serves_no_other_machine_under_any_asgi_server(team):
    async with Server(team) as app:
        for peer, status in (("127.0.0.1", 200), ("192.0.2.1", 403)):
            transport = httpx.ASGITransport(app, client=(peer, 1))
            async with httpx.AsyncClient(transport=transport) as http:
                assert (await http.get("http://localhost/runs")).status_code == status


def test_it_runs_as_an_asgi_application_and_inside_another(team):
    inner = Server(team, tokens=TOKENS)

    @asynccontextmanager
    async def lifespan(_):
        async with inner:
            yield

    outer = FastAPI(lifespan=lifespan)
    outer.mount("/team", inner)
    assert "async with" in TestClient(outer).get("/team/health").json()["detail"]
    for app, prefix in ((outer, "/team"), (Server(team, tokens=TOKENS), "")):
        with TestClient(app, headers={"authorization": f"Bearer {TOKENS['ada']}"}) as http:
            place = http.post(f"{prefix}/runs", json={"request": "crash"}).headers["location"]
            assert http.get(place, params={"wait": 30}).json()["answer"] == "Re: crash"


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        ("", 422, "The body is missing"),
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "body"),
        ([], 422, "JSON object"),
        ({}, 422, "request is missing"),
        ({"request": 5}, 422, "request: Input should be a valid string"),
        ({"request": " "}, 422, "The request is empty"),
        ({"request": "x" * 200_001}, 422, "limit is 200,000"),
        ({"reqest": "x"}, 422, "Did you mean request?"),
        ({"request": "x", "\ud800": 1}, 422, "nknown key"),
        ({"request": "x", "team": "os:system"}, 422, "nknown key 'team'"),
        ({"request": "x", "thread": "a\0"}, 422, "printable"),
        ({"request": "x", "user": "\ud800"}, 422, "user"),
        ({"request": "x", "files": ["notes/a.txt"]}, 422, "POST /files"),
        ({"request": "x", "files": ["\0"]}, 422, "POST /files"),
        ({"request": "x", "priority": 101}, 422, "100"),
        ({"request": "x", "at": "2030-01-01T09:00"}, 422, "timezone"),
        ({"request": "x", "at": "9999-12-31T23:59:59-12:00"}, 422, "a year from now"),
        ({"request": "x", "limits": {"turn": 1}}, 422, "Did you mean turns?"),
        ({"request": "x", "limits": {"turns": [1]}}, 422, "turns"),
        ({"request": "x", "context": {"\ud800": 1}}, 422, "context"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_input_is_told_what_is_wrong(server, body, status, says):
    content = body if isinstance(body, str) else json.dumps(body)
    reply = server.http.post("/runs", content=content, headers=JSON)
    assert reply.status_code == status and says in reply.json()["detail"], reply.text


def test_other_mistakes_answer_in_json_too(server):
    form = server.http.post(
        "/runs", content='{"request": "x"}', headers={"content-type": "text/plain"}
    )
    assert (form.status_code, "application/json" in form.json()["detail"]) == (415, True)
    for path in ("/nowhere", "/runs/%00", "/schedules/%00"):
        assert server.http.get(path).status_code == 404
    assert "/docs" in server.http.delete("/runs").json()["detail"]
    for name in ("../a", "/a", ".", "a\0"):
        assert server.http.post("/files", params={"name": name}, content="x").status_code == 422
    assert "--data-binary" in server.http.post("/files?name=a", files={"a": b"x"}).json()["detail"]


@pytest.mark.parametrize(("path", "megabytes"), [("/runs", 4), ("/files?name=a", 1)])
def test_a_body_is_limited_whether_or_not_it_declares_its_size(server, path, megabytes):
    pieces = [b" " * 2**20] * megabytes + [b" "]
    for content in (b"".join(pieces), iter(pieces)):
        reply = server.http.post(path, content=content, headers=JSON)
        assert reply.status_code == 413 and f"{megabytes} MB" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"tokens": {"ada": "hunter2"}}, "16 to 512"),
        ({"tokens": "hunter2hunter2hunter2"}, "needs a name"),
        ({"tokens": dict.fromkeys("ab", "hunter2" * 3)}, "Give each its own"),
        ({"webhooks": ["http://127.0.0.1:1/hunter2"]}, "RETINUE_WEBHOOK_SECRET"),
        ({"webhooks": ["http://127.0.0.1:1"], "webhook_secret": "hunter2"}, "16 bytes"),
        ({"webhooks": ["hunter2"]}, "is a URL"),
        ({"consumers": ["shop:notify"]}, "is a function"),
        ({"concurrency": 0}, "concurrency"),
    ],
)
def test_bad_settings_name_the_fix_and_quote_no_secret(team, settings, says):
    with pytest.raises(ConfigError, match=says) as refused:
        Server(team, **settings)
    assert "hunter2" not in str(refused.value)


def test_it_will_not_start_where_it_would_be_unsafe_or_forgetful(team, server):
    with pytest.raises(ConfigError, match="store="):
        Server(desk({})[0])
    with pytest.raises(ConfigError, match="needs tokens"):
        Server(team).run("0.0.0.0", 0)
    with pytest.raises(ConfigError, match="in use"):
        Server(team).run(port=httpx.URL(server.url).port)


def test_without_the_extra_it_says_how_to_install_it(team, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi_offline", None)
    with pytest.raises(ConfigError, match=r"\[server\]"):
        Server(team)
