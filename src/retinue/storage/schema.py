"""The tables of the SQL stores. A new store takes every step, and an older one those it lacks."""

import json
from contextlib import suppress

from retinue.core.errors import StoreError
from retinue.core.record import RunRecord
from retinue.core.run import RunSummary
from retinue.core.views import as_summary
from retinue.storage.rows import Execute, read_events
from retinue.storage.store import Unreadable, searched_text

_EVENTS_AT_ONCE = 5_000
_DAMAGE = (ValueError, LookupError, TypeError, RecursionError)

RUN_TABLES = """
CREATE TABLE runs (
    number {serial} PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    thread TEXT NOT NULL,
    status TEXT NOT NULL,
    started DOUBLE PRECISION NOT NULL,
    summary TEXT NOT NULL
);
CREATE INDEX runs_by_thread ON runs (thread);
CREATE TABLE events (
    run TEXT NOT NULL,
    seq INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);
CREATE TABLE cancellations (run TEXT PRIMARY KEY);
"""

OWNERS = """
ALTER TABLE runs ADD COLUMN owner TEXT NOT NULL DEFAULT '';
CREATE INDEX runs_by_owner ON runs (owner, number);
"""

SERVICE_TABLES = """
CREATE TABLE queue (
    number {serial} PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    run TEXT NOT NULL,
    owner TEXT NOT NULL,
    thread TEXT NOT NULL,
    priority INTEGER NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    taken TEXT,
    job TEXT NOT NULL
);
CREATE INDEX queue_by_run ON queue (run);
CREATE INDEX queue_by_thread ON queue (owner, thread, due, taken);
CREATE INDEX queue_by_urgency ON queue (taken, priority DESC, due, number);
CREATE TABLE receipts (id TEXT PRIMARY KEY, run TEXT NOT NULL, digest TEXT NOT NULL);
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    consumer TEXT NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    taken TEXT,
    delivery TEXT NOT NULL
);
CREATE INDEX deliveries_by_due ON deliveries (taken, consumer, due);
CREATE TABLE schedules (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    due DOUBLE PRECISION NOT NULL,
    schedule TEXT NOT NULL,
    PRIMARY KEY (owner, name)
);
CREATE TABLE uploads (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    size BIGINT NOT NULL,
    digest TEXT NOT NULL,
    sent DOUBLE PRECISION NOT NULL,
    used BOOLEAN NOT NULL DEFAULT FALSE,
    file TEXT NOT NULL
);
"""

CLUSTER_TABLES = """
CREATE TABLE clusters (name TEXT PRIMARY KEY, id TEXT NOT NULL);
CREATE TABLE agents (
    cluster TEXT NOT NULL,
    name TEXT NOT NULL,
    card TEXT NOT NULL,
    PRIMARY KEY (cluster, name)
);
CREATE TABLE contents (
    digest TEXT NOT NULL,
    part INTEGER NOT NULL,
    put DOUBLE PRECISION NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (digest, part)
);
"""

TABLES_BY_USER = ("runs", "queue", "schedules", "deliveries")
USERS = (
    "ALTER TABLE deliveries ADD COLUMN owner TEXT NOT NULL DEFAULT '';"
    + "".join(
        f"ALTER TABLE {table} ADD COLUMN user_id TEXT NOT NULL DEFAULT '';"
        for table in TABLES_BY_USER
    )
    + "CREATE INDEX runs_by_user ON runs (user_id, number);"
    + "ALTER TABLE cancellations ADD COLUMN sitting INTEGER NOT NULL DEFAULT 0;"
)
# A machine's copy that the table `contents` lacks may be the only one, from format 1.
ERASED = "CREATE TABLE erased (digest TEXT PRIMARY KEY);"

SIGNALS = """
DROP TABLE cancellations;
CREATE TABLE signals (
    number {serial} PRIMARY KEY,
    run TEXT NOT NULL,
    id TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    event TEXT NOT NULL,
    UNIQUE (run, id)
);
DROP INDEX runs_by_thread;
CREATE INDEX runs_by_thread ON runs (thread, owner, user_id, number);
"""

RATES = """
CREATE TABLE starts (rate BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL);
CREATE INDEX starts_by_rate ON starts (rate, time);
"""

ALLOWANCES = """
CREATE TABLE allowances (
    owner TEXT PRIMARY KEY,
    rested DOUBLE PRECISION NOT NULL DEFAULT 0,
    day INTEGER NOT NULL DEFAULT 0,
    tokens BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE PRECISION NOT NULL DEFAULT 0
);
"""

SEARCH = """
ALTER TABLE runs ADD COLUMN searched TEXT NOT NULL DEFAULT '';
CREATE INDEX runs_by_status ON runs (owner, status, number);
"""

_SQLITE = [RUN_TABLES, OWNERS + SERVICE_TABLES, USERS, SIGNALS + ALLOWANCES, SEARCH]
_POSTGRES = [
    RUN_TABLES,
    OWNERS + SERVICE_TABLES + CLUSTER_TABLES,
    USERS + ERASED,
    SIGNALS + ALLOWANCES + RATES,
    SEARCH,
]
FORMAT_VERSION = len(_SQLITE)
FIRST_WITH_USERS = 3
FIRST_WITH_SEARCH = 5


def upgrade(execute: Execute, version: int, where: object, *, postgres: bool) -> None:
    """Bring a store up to date, inside the caller's transaction. An empty one has version 0."""
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{where} has format {version}, and this Retinue reads up to {FORMAT_VERSION}. "
            "Upgrade Retinue to open it."
        )
    steps = "".join((_POSTGRES if postgres else _SQLITE)[version:])
    for statement in steps.format(serial="BIGSERIAL" if postgres else "INTEGER").split(";"):
        if statement.strip():
            execute(statement)
    if version < FIRST_WITH_USERS:
        _fill_in_users(execute)
    if version < FIRST_WITH_SEARCH:
        _fill_in_search(execute)


def _fill_in_search(execute: Execute) -> None:
    """Add each run's agents and usage to its summary, which lacked them until format 5."""
    for run in execute("SELECT id FROM runs"):
        with suppress(*_DAMAGE, Unreadable, AssertionError):
            (stored,) = execute("SELECT summary FROM runs WHERE id = ?", run)
            record = RunRecord.of(read_events(execute, run, 0, _EVENTS_AT_ONCE))
            while page := read_events(execute, run, record.length, _EVENTS_AT_ONCE):
                for event in page:
                    record.apply(event)
            new = as_summary(record).model_dump(include={"agents", "waits_for", "seconds", "usage"})
            summary = RunSummary.model_validate(json.loads(stored) | new)
            update = "UPDATE runs SET summary = ?, searched = ? WHERE id = ?"
            execute(update, summary.model_dump_json(), searched_text(summary), run)


def _fill_in_users(execute: Execute) -> None:
    """Copy each run's user from its first event, for format 3. A damaged row is left as it is."""
    for run in execute("SELECT id FROM runs"):
        with suppress(*_DAMAGE):
            events = "SELECT event FROM events WHERE run = ? ORDER BY seq {} LIMIT 1"
            first, last = (json.loads(*execute(events.format(o), run)) for o in ("ASC", "DESC"))
            summary = json.loads(*execute("SELECT summary FROM runs WHERE id = ?", run))
            summary |= {"user": first.get("user"), "updated": last["time"]}
            stored = json.dumps(summary, separators=(",", ":"))
            update = "UPDATE runs SET user_id = ?, summary = ? WHERE id = ?"
            execute(update, summary["user"] or "", stored, run)

    def user_of(run: str) -> str | None:
        return next(iter(execute("SELECT user_id FROM runs WHERE id = ?", run)), None) or None

    for stored in execute("SELECT job FROM queue"):
        with suppress(*_DAMAGE):
            job = json.loads(stored)
            job["user"] = job["order"]["user"] if job["order"] else user_of(job["run"])
            values = job["user"] or "", json.dumps(job, separators=(",", ":")), job["id"]
            execute("UPDATE queue SET user_id = ?, job = ? WHERE id = ?", *values)
    for stored in execute("SELECT schedule FROM schedules"):
        with suppress(*_DAMAGE):
            user = json.loads(stored)["user"] or ""
            execute("UPDATE schedules SET user_id = ? WHERE schedule = ?", user, stored)
    for stored in execute("SELECT delivery FROM deliveries"):
        with suppress(*_DAMAGE):
            owed = json.loads(stored)
            values = owed["owner"] or "", user_of(owed["run"]["id"]) or "", owed["id"]
            execute("UPDATE deliveries SET owner = ?, user_id = ? WHERE id = ?", *values)
