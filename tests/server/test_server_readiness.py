"""What a server tells its probes and Prometheus, also while what it depends on is down."""

import asyncio
import math
import os
import sqlite3
import threading

import httpx
import pytest
from desk import desk
from serving import TOKENS, measured, served

from retinue import Server
from retinue.server import readiness
from retinue.storage.sqlite import SqliteStore


@pytest.fixture(autouse=True)
def always_fresh(monkeypatch):
    monkeypatch.setattr(readiness, "FRESH_SECONDS", 0)


def down(server):
    reply = server.http.get("/ready")
    faults = [name for name, found in reply.json()["checks"].items() if found != "ok"]
    assert reply.status_code == (503 if faults else 200)
    return faults


def test_a_full_disk_is_named_without_a_token_and_without_its_path(store, monkeypatch, caplog):
    with served(desk({}, store=store)[0], tokens=TOKENS) as server:
        assert down(server) == []
        monkeypatch.setattr(readiness, "LEAST_FREE_BYTES", math.inf)
        assert down(server) == ["disk"] and "MB free" in caplog.text
        assert "/" not in server.http.get("/ready").text


@pytest.mark.parametrize("is_silent", [False, True])
def test_metrics_answer_while_the_store_is_down(file, monkeypatch, is_silent):
    back = threading.Event()

    def fail(*_):
        if is_silent:
            back.wait()
        raise sqlite3.OperationalError("disk I/O error")

    with served(desk({"tech": ["Fixed."]}, store=file)[0]) as server:
        server.client.run("crash")
        with monkeypatch.context() as outage:
            outage.setattr(readiness, "PATIENCE_SECONDS", 0.2)
            outage.setattr(SqliteStore, "_execute", fail)
            try:
                seen, faults, health = measured(server), down(server), server.http.get("/health")
            finally:
                back.set()
        assert "store" in faults and health.status_code == 503
        assert (seen["retinue_store_up",], seen["retinue_runs_total", "done"]) == (0, 1)
        assert math.isnan(seen["retinue_runs_queued",])
        assert down(server) == [] and measured(server)["retinue_store_up",] == 1


async def test_a_temporal_that_has_gone_silent_is_named(cluster, monkeypatch):
    host, port = os.environ["TEMPORAL_ADDRESS"].rsplit(":", 1)
    flowing, writers = asyncio.Event(), []

    async def pass_on(reader, writer):
        writers.append(writer)
        while data := await reader.read(65_536):
            await flowing.wait()
            writer.write(data)

    async def relay(reader, writer):
        theirs = await asyncio.open_connection(host, int(port))
        await asyncio.gather(pass_on(reader, theirs[1]), pass_on(theirs[0], writer))

    flowing.set()
    proxy = await asyncio.start_server(relay, "127.0.0.1", 0)
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
    async with (
        Server(desk({}, store=cluster)[0]) as server,
        httpx.AsyncClient(
            transport=httpx.ASGITransport(server), base_url="http://localhost"
        ) as http,
    ):
        assert (await http.get("/ready")).json()["checks"]["temporal"] == "ok"
        flowing.clear()
        monkeypatch.setattr(readiness, "PATIENCE_SECONDS", 0.2)
        reply = await http.get("/ready")
    flowing.set()
    for each in (proxy, *writers):
        each.close()
    assert reply.status_code == 503 and "does not answer" in reply.json()["checks"]["temporal"]


def test_metrics_come_in_the_format_that_the_scraper_accepts(file):
    with served(desk({}, store=file)[0]) as server:
        assert "version=0.0.4" in server.http.get("/metrics").headers["content-type"]
        accept = {"accept": "application/openmetrics-text;version=1.0.0"}
        assert server.http.get("/metrics", headers=accept).text.endswith("# EOF\n")
