"""A token's rate and its cap on spending, which hold over all the servers of a store."""

import asyncio
import itertools

import pytest
from desk import desk
from serving import TOKENS, TOMORROW, echo, served, until

from retinue import ConfigError, RetinueError, Server
from retinue.server import spending
from retinue.storage.service import allowances
from retinue.storage.service.allowances import OwnerAllowance, Spent
from retinue.testing import call


def test_servers_share_a_tokens_rate_and_a_repeat_does_not_count(store):
    one, two = (desk({}, store=store)[0] for _ in range(2))
    settings = {"tokens": TOKENS, "rate": "2/hour"}
    with served(one, **settings) as a, served(two, **settings) as b:
        for server, key in ((a, "k"), (b, "k"), (b, "other"), (a, "other")):
            server.acting_as("ada").client.submit("crash", at=TOMORROW, key=key)
        ada = a.acting_as("ada")
        for _ in range(2):  # a refusal does not count either
            refused = ada.http.post("/runs", json={"request": "crash"})
            assert refused.status_code == 429
            assert 1_500 < int(refused.headers["retry-after"]) <= 1_800
        with pytest.raises(RetinueError, match="2 runs in 3600 s"):
            ada.client.submit("crash")
        assert len(ada.http.get("/runs").json()) == 2
        assert a.acting_as("bob").client.submit("crash", at=TOMORROW).status == "queued"


def test_at_its_cap_a_tokens_runs_stop_wait_or_are_refused_until_the_next_day(store, monkeypatch):
    day = [1]
    monkeypatch.setattr(allowances, "today", lambda: day[0])
    monkeypatch.setattr(spending, "SAVE_SECONDS", 0.01)

    def team():
        async def go_on_until_halted(_):
            if day == [1] and turns:
                await asyncio.to_thread(until, is_halted)
            turns.append(None)
            return call("refund", order=len(turns)) if day == [1] else "Refunded."

        return desk({"billing": go_on_until_halted, "tech": echo}, store=store)[0]

    def is_halted():
        return any(e.type == "run_halted" for run in one.runs() for e in one.events(run.id))

    turns, one, settings = [], team(), {"tokens": TOKENS, "daily_tokens": 1}
    with served(one, **settings) as a, served(team(), **settings) as b:
        ada = a.acting_as("ada").client
        with monkeypatch.context() as paused:  # so that both are accepted before either starts
            paused.setattr(
                "retinue.storage.service.queue.Queue.take", lambda *_: asyncio.sleep(0, [])
            )
            first, second = (ada.submit(text, thread="t").id for text in ("invoice", "crash"))
        stopped = ada.result(first)
        assert stopped.status == "stopped" and "daily_tokens of 1" in stopped.reason
        for server in (a, b):
            refused = server.acting_as("ada").http.post("/runs", json={"request": "crash"})
            assert refused.status_code == 429 and "midnight UTC" in refused.text
        assert b.acting_as("bob").client.run("crash").status == "done"
        assert ada.get(second).status == "queued"

        day[0] = 2
        assert ada.result(second).status == "done"


def test_a_run_on_workers_stops_at_the_cap_too(workers):
    orders = itertools.count()
    script = {"billing": lambda _: call("refund", order=next(orders))}
    team = desk(script, delay=0.05, limits={"turns": 400})[0]
    with served(team, daily_tokens=1) as server:
        run = server.client.run("invoice")
    assert run.status == "stopped" and "daily_tokens" in run.reason


def test_the_cap_on_cost_is_reached_by_priced_calls():
    allowance = OwnerAllowance(None, daily_tokens=10**9, daily_cost=2.5)
    assert allowance.cap_reached(Spent(10**6, 2.49)) is None
    assert "daily_cost of $2.5" in allowance.cap_reached(Spent(1, 2.5))


@pytest.mark.parametrize("bad", [{"rate": "fast"}, {"daily_cost": 0}, {"readers": 0}])
def test_a_bad_allowance_is_refused_at_once(file, bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        Server(desk({}, store=file)[0], **bad)
