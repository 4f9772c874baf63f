"""A store grows in step with the history: a late turn costs what an early one did."""

import sqlite3
from contextlib import closing

import pytest
from desk import desk

from retinue.testing import call


def bytes_stored(folder, long, turns):
    """The bytes in every row of every table, after a task or a thread of so many turns."""
    calls = [call("refund", order=n) for n in range(turns)] if long == "task" else []
    script = {"billing": [*calls, *["An answer. " * 20] * turns]}
    path = folder / f"{long}-{turns}.db"
    team, _ = desk(script, store=path, limits={"turns": 300})
    for _ in range(turns if long == "thread" else 1):
        assert team.run("invoice", thread="t").status == "done"
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = (row for (table,) in tables for row in database.execute(f'SELECT * FROM "{table}"'))
        return sum(len(str(value).encode()) for row in rows for value in row if value is not None)


def bytes_per_turn(folder, long):
    """What each of turns 11 to 20 adds, and each of turns 21 to 200. Fixed costs cancel out."""
    ten, twenty, all_turns = (bytes_stored(folder, long, turns) for turns in (10, 20, 200))
    return (twenty - ten) / 10, (all_turns - twenty) / 180


@pytest.mark.parametrize("long", ["task", "thread"])
def test_a_late_turn_stores_no_more_than_an_early_one(tmp_path, long):
    early, late = bytes_per_turn(tmp_path, long)
    assert 0 < late <= 1.1 * early  # numbers gain a digit or two
