"""Many readers of one run: what they share, how many there may be, and one that stalls."""

import asyncio
import socket
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from desk import desk, forever
from serving import TOKENS, echo, measured, served, until

from retinue import Client
from retinue.core.events import Told
from retinue.server import feed, folds, listening
from retinue.server.frames import EventFrame
from retinue.storage.sql import SqlStore
from retinue.testing import delegate


def wide_team(store, answer=echo):
    plan = delegate(*[(f"t{n}", "tech", "x") for n in range(20)])
    return desk({"supervisor": [plan, "Done."], "tech": answer}, store=store)[0]


@pytest.fixture
def loads(monkeypatch):
    """How many events each read of a journal gave."""
    sizes, load = [], SqlStore.load

    async def counted(*arguments, **more):
        sizes.append(len(events := await load(*arguments, **more)))
        return events

    monkeypatch.setattr(SqlStore, "load", counted)
    return sizes


async def test_readers_share_one_read_of_the_journal_a_page_at_a_time(file, loads, monkeypatch):
    monkeypatch.setattr(folds, "PAGE_EVENTS", 50)
    team = wide_team(file)
    run = await team.arun("Go")
    journal = team.events(run.id)
    with served(team) as server:
        loads.clear()
        got = await asyncio.gather(*(server.client.aget(run.id) for _ in range(20)))
        assert got == [run] * 20
        assert max(loads) == 50 and len(journal) < sum(loads) < len(journal) + 30

        async with httpx.AsyncClient(base_url=server.url, verify=False) as http:
            loads.clear()
            streams = await asyncio.gather(*(http.get(f"/runs/{run.id}/events") for _ in range(20)))
    whole = b"".join(EventFrame.of(event).encoded for event in journal)
    assert {stream.content for stream in streams} == {whole}
    assert sum(loads) < 10 * len(journal)  # a reader that comes after the others reads it anew


def test_a_kept_view_does_not_outlive_its_run(file, monkeypatch):
    monkeypatch.setattr(folds, "PAGE_EVENTS", 2)
    team = desk({"tech": echo}, store=file)[0]
    with served(team) as server:
        for request in ("crash one", "crash two"):
            team.run(request, id="same", user="ada")
            assert server.client.get("same").answer == f"Re: {request}"
            team.forget("ada")
        assert server.http.get("/runs/same").status_code == 404


def test_a_token_has_a_limit_on_its_streams(file):
    with served(desk({"tech": forever}, store=file)[0], tokens=TOKENS, readers=1) as server:
        ada, bob = server.acting_as("ada"), server.acting_as("bob")
        hers, his = (f"/runs/{each.client.submit('crash').id}/events" for each in (ada, bob))
        with ada.http.stream("GET", hers), bob.http.stream("GET", his) as other:
            refused = ada.http.get(hers)
            assert (refused.status_code, other.status_code) == (429, 200)
            assert "1 streams open" in refused.text and refused.headers["retry-after"]
        until(lambda: measured(ada)["retinue_streams_open",] == 0)
        with ada.http.stream("GET", hers) as again:
            assert again.status_code == 200


def test_a_reader_that_stalls_is_dropped_and_one_that_reads_gets_everything(file, monkeypatch):
    monkeypatch.setattr(feed, "WINDOW_BYTES_PER_READER", 1_000)
    team = wide_team(file, lambda _: "word " * 20_000)
    run = team.run("Go")
    with served(team) as server, closing(socket.socket()) as stalled:
        assert list(server.client.follow(run.id)) == team.events(run.id)
        assert server.client.get(run.id) == run
        monkeypatch.setattr(listening, "STALLED_SECONDS", 0.05)
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
        stalled.connect(("127.0.0.1", httpx.URL(server.url).port))
        stalled.sendall(f"GET /runs/{run.id}/events HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        until(lambda: measured(server)["retinue_streams_open",] == 0)
        assert b"run_ended" not in b"".join(iter(lambda: stalled.recv(65_536), b""))


@pytest.mark.parametrize("lost", [1, 2, 20])
def test_the_client_reconnects_when_a_stream_is_cut_inside_an_event(lost):
    events = [Told(kind="warning", text="é" * 20, seq=seq) for seq in (1, 2)]
    first, second = (EventFrame.of(event).encoded for event in events)
    bodies = {"0": first + second[:-lost], "1": second, "2": b""}

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            body = bodies.pop(self.headers["last-event-id"])
            self.send_response_only(200 if body else 204)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        followed = list(Client(f"http://127.0.0.1:{proxy.server_port}").follow("r"))
        proxy.shutdown()
    assert (followed, bodies) == (events, {})
