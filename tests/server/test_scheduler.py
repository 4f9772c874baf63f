"""Priorities, runs at a later time, and cron schedules."""

import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from desk import desk
from serving import TOKENS, TOMORROW, Gate, echo, served, until

from retinue import InputError
from retinue.server import scheduler
from retinue.server.scheduler import next_time

YEARLY = "0 9 1 1 *"


@pytest.fixture
def skip_years(monkeypatch):
    """Moves the scheduler's clock on."""

    def skip(years):
        clock = SimpleNamespace(time=lambda: time.time() + years * 366 * 24 * 3600)
        monkeypatch.setattr(scheduler, "time", clock)

    return skip


def test_the_highest_priority_goes_first_and_equals_go_in_order(file):
    gate = Gate()
    with served(desk({"tech": gate}, store=file)[0], concurrency=1) as server:
        server.client.submit("crash first")
        until(lambda: gate.reached)
        wanted = {"low": -1, "early": 0, "high": 5, "late": 0}
        runs = [server.client.submit(f"crash {name}", priority=wanted[name]) for name in wanted]
        gate.open()
        server.client.result(runs[0].id)
    assert [text.split()[1] for text in gate.reached] == ["first", "high", "early", "late", "low"]


def test_a_later_run_waits_through_a_restart_and_holds_up_nobody(file):
    team, _ = desk({"tech": echo}, store=file)
    with served(team) as server:
        far = server.client.submit("crash far", at=TOMORROW, thread="t")
        assert server.client.run("crash now", thread="t").status == "done"
        at = datetime.now(UTC) + timedelta(seconds=0.7)
        soon = server.client.submit("crash soon", at=at, thread="t")
    with served(team) as server:
        assert server.client.result(soon.id).status == "done"
        assert team.events(soon.id)[0].time >= at.timestamp()
        assert server.client.get(far.id).status == "queued"


def test_missed_times_make_one_run_however_many_servers_there_are(store, skip_years):
    (one, _), (two, _) = (desk({"tech": echo}, store=store) for _ in range(2))
    with served(one, tokens=TOKENS) as server:
        client = server.acting_as("ada").client
        made = client.schedule("report", "crash", cron=YEARLY, timezone="Asia/Tokyo", thread="t")
        assert made.next.isoformat().endswith("-01-01T09:00:00+09:00")
        assert client.schedules() == [made]
    skip_years(3)
    with served(one, tokens=TOKENS) as server, served(two, tokens=TOKENS):
        client = server.acting_as("ada").client
        run = client.result(until(lambda: client.schedules()[0].last_run))
        assert (run.answer, run.thread) == ("Re: crash", "t")
        assert client.schedules()[0].next.year >= made.next.year + 3
        assert client.runs() == [run]
        client.unschedule("report")
        assert client.schedules() == []


def test_a_time_is_skipped_while_the_last_run_is_at_work(file, skip_years):
    gate = Gate()
    with served(desk({"tech": gate}, store=file)[0]) as server:
        client = server.client
        client.schedule("report", "crash", cron=YEARLY)
        skip_years(1)
        until(lambda: gate.reached)
        (fired,) = client.schedules()
        skip_years(3)
        until(lambda: client.schedules()[0].next > fired.next)
        assert [run.id for run in client.runs()] == [fired.last_run]
        changed = client.schedule("report", "crash anew", cron=YEARLY)
        assert client.schedules() == [changed] and changed.last_run == fired.last_run


def test_a_schedule_rests_while_its_owner_has_no_token(file, skip_years):
    team, _ = desk({"tech": echo}, store=file)
    with served(team, tokens=TOKENS) as server:
        for name in TOKENS:
            server.acting_as(name).client.schedule("report", f"crash {name}", cron=YEARLY)
    skip_years(1)
    with served(team, tokens={"bob": TOKENS["bob"]}) as server:
        bob = server.acting_as("bob").client
        bob.result(until(bob.runs)[0].id)
    assert [run.request for run in team.runs()] == ["crash bob"]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * *", "2027-03-27T09:00+01:00", "2027-03-28T09:00+02:00"),
        ("30 2 * * *", "2027-03-27T02:30+01:00", "2027-03-28T03:00+02:00"),
        ("30 2 * * *", "2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"),
        ("30 2 * * *", "2027-10-31T02:10+01:00", "2027-11-01T02:30+01:00"),
        ("30 * * * *", "2027-10-31T02:30+02:00", "2027-10-31T02:30+01:00"),
    ],
)
def test_a_time_of_day_comes_once_when_the_clocks_change(cron, after, expected):
    found = next_time(cron, "Europe/Berlin", datetime.fromisoformat(after).timestamp())
    assert found.isoformat(timespec="minutes") == expected


def test_a_bad_schedule_is_told_what_is_wrong(file):
    with served(desk({}, store=file)[0]) as server:
        for name, wrong, says in (
            ("s", {"cron": "daily"}, "MON-FRI"),
            ("s", {"cron": "61 * * * *"}, "bad minute"),
            ("s", {"cron": "0 0 30 2 *"}, "day-of-month"),
            ("s", {"timezone": "Europe/Berln"}, "Europe/Berlin"),
            ("s", {"timezone": "../zone"}, "no time zone"),
            ("s", {"limits": {"turns": 1000}}, "can only lower"),
            ("a b", {}, "cannot name a schedule"),
        ):
            with pytest.raises(InputError, match=says):
                server.client.schedule(name, "crash", **{"cron": YEARLY, **wrong})
        assert server.client.schedules() == []


def test_a_cron_expression_can_be_a_nickname():
    wednesday = datetime(2030, 1, 16, 9, 30, tzinfo=UTC).timestamp()
    expected = {
        "@hourly": "2030-01-16 10",
        "@daily": "2030-01-17 00",
        "@midnight": "2030-01-17 00",
        "@weekly": "2030-01-20 00",
        "@monthly": "2030-02-01 00",
        "@yearly": "2031-01-01 00",
        "@annually": "2031-01-01 00",
    }
    assert {
        name: f"{next_time(name, 'UTC', wednesday):%Y-%m-%d %H}" for name in expected
    } == expected
    with pytest.raises(InputError, match="@daily"):
        next_time("@reboot", "UTC", wednesday)
