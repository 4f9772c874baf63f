"""A store grows in step with the history: a late turn costs what an early one did."""

import sqlite3
from contextlib import closing

import pytest
from desk import desk
from langgraph.checkpoint.memory import InMemorySaver

from retinue.testing import call, delegate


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


class CountingSaver(InMemorySaver):
    """Counts the bytes that it is given, but for those of LangGraph's own `messages` key."""

    bytes = 0

    def put(self, config, checkpoint, metadata, new_versions):
        values = checkpoint["channel_values"]
        self._count(config, [(key, values[key]) for key in new_versions if key in values])
        self.bytes += len(
            self.serde.dumps_typed([{**checkpoint, "channel_values": {}}, metadata])[1]
        )
        return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(self, config, writes, *more, **options):
        self._count(config, writes)
        return super().put_writes(config, writes, *more, **options)

    def _count(self, config, values):
        is_the_teams = not config["configurable"]["checkpoint_ns"]
        ours = [value for key, value in values if not (is_the_teams and key == "messages")]
        self.bytes += sum(len(self.serde.dumps_typed(value)[1]) for value in ours)


def checkpointed_bytes(long, size):
    """The bytes for each subtask of a plan, or each turn of a thread, with the journal's."""
    plan = delegate(*[(f"t{n}", "tech", f"Part {n}") for n in range(size)])
    script = {"supervisor": [plan, "Done."]} | dict.fromkeys(["tech", "billing"], lambda _: "Done.")
    team, _ = desk(script, limits={"subtasks": size, "model_calls": size + 5, "tokens": 10**9})
    graph = team.compile(checkpointer=(saver := CountingSaver()))
    for request in ["Go"] if long == "plan" else ["invoice"] * size:
        output = graph.invoke({"messages": request}, {"configurable": {"thread_id": "t"}})
        assert output["messages"][-1].text == "Done."
    return saver.bytes / size


@pytest.mark.parametrize(("long", "size"), [("plan", 30), ("thread", 5)])
def test_a_checkpointer_stores_no_more_for_each_of_ten_times_as_many(long, size):
    assert checkpointed_bytes(long, 10 * size) <= 1.2 * checkpointed_bytes(long, size)
