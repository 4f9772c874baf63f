"""What holds for every protocol: origins, a prefix, workers, and a missing extra."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest
import uvicorn
from chatting import TOKENS, Chat, approve_in_inbox, mcp_client, shop, shop_team
from fastapi import FastAPI
from serving import served, until

from retinue import ConfigError, Server
from retinue.server.routes import endpoints

PAGE = "https://app.example"
ROUTES = ["/runs", "/v1/chat/completions", "/mcp", "/ag-ui"]
RUN_INPUT = {
    "threadId": "chat",
    "runId": "run",
    "messages": [{"id": "1", "role": "user", "content": "invoice"}],
}


def preflight(url, origin):
    asked = {"method": "POST", "headers": "authorization, content-type, x-stainless-lang"}
    headers = {f"access-control-request-{name}": value for name, value in asked.items()}
    return httpx.options(url, headers={"origin": origin, **headers})


@pytest.fixture(params=["tokens", "no tokens"])
def serve(request, file):
    if request.param == "tokens":
        return lambda **settings: shop(file, server=settings)
    return lambda **settings: served(shop_team(file)[0], **settings)


@pytest.mark.parametrize("cors", [[], ["https://else.example"]], ids=["off", "for another"])
def test_a_page_of_another_origin_can_neither_act_nor_read(serve, cors):
    with serve(cors=cors) as server:
        for path in ROUTES:
            sent = server.http.post(path, json={"request": "invoice"}, headers={"origin": PAGE})
            assert sent.status_code == 403 and "--cors" in sent.text
            for response in (sent, preflight(server.url + path, PAGE)):
                assert "access-control-allow-origin" not in response.headers
        for use, status in (("script", 403), ("iframe", 403), ("document", 200)):
            headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": use}
            assert server.http.get("/runs", headers=headers).status_code == status
        assert server.client.runs() == []


def test_a_page_of_an_allowed_origin_calls_the_server_and_reads_its_refusals(serve):
    with serve(cors="https://App.example:443/") as server:
        asked = preflight(f"{server.url}/mcp", PAGE)
        sent = server.http.post("/ag-ui", json=RUN_INPUT, headers={"origin": PAGE})
        refused = httpx.get(f"{server.url}/runs/none", headers={"origin": PAGE})
        assert asked.is_success and "Re: invoice" in server.client.runs()[0].answer
        for response in (asked, sent, refused):
            assert response.headers["access-control-allow-origin"] == PAGE
        assert (
            refused.is_error and "mcp-session-id" in sent.headers["access-control-expose-headers"]
        )


def test_behind_a_proxy_the_servers_own_pages_are_no_other_origin(file):
    with shop(file) as server:
        for sign in ({"x-forwarded-host": "app.example"}, {"sec-fetch-site": "same-origin"}):
            assert server.http.get("/runs", headers={"origin": PAGE, **sign}).is_success


@pytest.mark.parametrize(
    "origin",
    ["*", "app.example", f"{PAGE}/chat", "https://*.example", "null", "htps://a", f"{PAGE}:99999"],
)
def test_a_mistyped_origin_is_refused_at_the_start(file, origin):
    with pytest.raises(ConfigError, match="not an origin"):
        Server(shop_team(file)[0], cors=[origin])


def test_the_command_takes_origins(retinue):
    refused = retinue("serve", "--cors", PAGE, "--cors", "localhost:3000")
    assert refused.status == 2 and "'localhost:3000' is not an origin" in refused.err


async def test_mounted_under_a_prefix_each_protocol_answers_and_links_stay_inside(file):
    server = Server(shop_team(file)[0], tokens=TOKENS, approvers={"manager": ["shop"]}, drain=0)

    @asynccontextmanager
    async def lifespan(_):
        async with server:
            yield

    app = FastAPI(lifespan=lifespan)
    app.mount("/team", server)
    host = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=0, log_config=None))
    serving = asyncio.create_task(host.serve())
    try:
        await asyncio.to_thread(until, lambda: host.started)
        url = f"http://127.0.0.1:{host.servers[0].sockets[0].getsockname()[1]}/team"
        assert f"{url}/#/inbox" in await asyncio.to_thread(Chat(url).say, "invoice refund")
        async with mcp_client(url, mode="legacy") as client:
            result = await client.call_tool("ask", {"request": "invoice refund"})
            assert f"{url}/#/inbox" in result.content[0].text
        async with httpx.AsyncClient(base_url=url) as http:
            assert "error" in (await http.get("/v1/models")).json()
            http.headers["authorization"] = f"Bearer {TOKENS['shop']}"
            assert "RUN_FINISHED" in (await http.post("/ag-ui", json=RUN_INPUT)).text
    finally:
        host.should_exit = True
        await serving


@pytest.mark.usefixtures("workers")
async def test_on_workers_each_protocol_holds_its_conversation(file):
    past = [{"role": "system", "content": "Be a pirate."}, {"role": "user", "content": "I am Ana"}]
    with shop(file) as server:
        chat = Chat(server.url, messages=past, stream=True)
        chat.say("invoice refund")
        approve_in_inbox(server)
        assert chat.say("Any news?") == "Result: 500 went back\n\nRe: Any news?"
        assert "pirate" in server.model.seen[-1].text and "I am Ana" in server.model.seen[-1].text
        async with mcp_client(server.url) as client:
            result = await client.call_tool("ask", {"request": "invoice"})
            assert result.content[0].text == "Re: invoice"
        assert '"type":"success"' in server.http.post("/ag-ui", json=RUN_INPUT).text


def test_a_missing_extra_names_itself(file, monkeypatch, caplog):
    monkeypatch.setattr(endpoints, "find_spec", lambda _: None)
    with shop(file) as server:
        for extra in ("mcp", "ag-ui"):
            detail = server.http.post(f"/{extra}", json={}).json()["detail"]
            assert f'"{extra}" extra' in detail and "/" not in detail
            assert f"[{extra}]" in caplog.text
