"""The tables of the SQL stores. A new store takes every step, and an older one those it lacks."""

from retinue.core.errors import StoreError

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

_SQLITE = [RUN_TABLES, OWNERS + SERVICE_TABLES]
_POSTGRES = [RUN_TABLES, OWNERS + SERVICE_TABLES + CLUSTER_TABLES]

FORMAT_VERSION = len(_SQLITE)


def upgrade(version: int, where: object, *, postgres: bool) -> str:
    """The statements that bring a store up to date. An empty one has version 0."""
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{where} has format {version}, and this Retinue reads up to {FORMAT_VERSION}. "
            "Upgrade Retinue to open it."
        )
    steps = (_POSTGRES if postgres else _SQLITE)[version:]
    return "".join(steps).format(serial="BIGSERIAL" if postgres else "INTEGER")
