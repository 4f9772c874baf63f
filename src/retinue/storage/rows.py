"""A run's rows in a SQL store, read and written inside one transaction."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from retinue.core.errors import Conflict
from retinue.core.events import Event, QuestionAnswered, RunResumed, RunStarted, dump_event
from retinue.core.identity import Identity
from retinue.core.run import RunSummary
from retinue.storage.store import parse_journal, searched_text

Execute = Callable[..., list[Any]]
"""Runs a statement with its values, and gives the first column of its rows."""

LOCK_FUNCTION = "pg_advisory_xact_lock"
_ROWS_AT_ONCE = 300
_SAVE_SUMMARY = """
INSERT INTO runs (id, owner, user_id, thread, status, started, summary, searched)
VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
SET status = excluded.status, summary = excluded.summary, searched = excluded.searched
"""
_USERS_OF_A_THREAD = " UNION ".join(
    f"SELECT user_id FROM {table} WHERE owner = ? AND thread = ?" for table in ("runs", "queue")
)


def lock_key(text: str) -> int:
    return int.from_bytes(hashlib.sha256(f"retinue {text}".encode()).digest()[:8], signed=True)


def write_key(run: str) -> int:
    """The key of the lock under which a run's journal and jobs are written."""
    return lock_key(f"write {run}")


def hold(execute: Execute, key: int) -> None:
    """Make others who ask for this lock wait until the transaction ends."""
    execute(f"SELECT {LOCK_FUNCTION}(?)", key)


def hold_thread(execute: Execute, who: Identity, thread: str) -> None:
    """Raise `Conflict` for another user's thread, and keep others off it until the commit."""
    hold(execute, lock_key(f"thread {who.owner} {thread}"))
    users = execute(_USERS_OF_A_THREAD, *[who.owner or "", thread] * 2)
    who.check_thread(thread, {user or None for user in users})


def read_events(execute: Execute, run: str, after: int, most: int | None = None) -> list[Event]:
    query = "SELECT event FROM events WHERE run = ? AND seq > ? ORDER BY seq"
    query += "" if most is None else f" LIMIT {most:d}"
    return parse_journal(run, execute(query, run, after), after)


def write_events(
    execute: Execute, run: str, events: Sequence[Event], summary: RunSummary | None
) -> None:
    if events and isinstance(first := events[0], RunStarted):
        hold_thread(execute, first.identity, first.thread)
    answers = [e for e in events if isinstance(e, QuestionAnswered) and not e.queued]
    # Refusing one that reached a run at work would also refuse the other tasks' events.
    is_at_work = not any(isinstance(event, RunResumed) for event in events)
    if answers := [answer for answer in answers if not (is_at_work and answer.request_id)]:
        _check_answered_first(execute, run, answers)
    for start in range(0, len(events), _ROWS_AT_ONCE):
        rows = [(run, e.seq, dump_event(e)) for e in events[start : start + _ROWS_AT_ONCE]]
        places = ", ".join(["(?, ?, ?)"] * len(rows))
        execute(f"INSERT INTO events VALUES {places}", *(v for row in rows for v in row))
    if summary:
        whose = (summary.owner or "", summary.user or "", summary.thread)
        texts = summary.model_dump_json(), searched_text(summary)
        execute(_SAVE_SUMMARY, run, *whose, summary.status, summary.started, *texts)
        if summary.status != "running":
            execute("DELETE FROM signals WHERE run = ?", run)


def _check_answered_first(execute: Execute, run: str, answers: Sequence[QuestionAnswered]) -> None:
    """Raise `Conflict` if a server has accepted another answer that is not yet in the journal."""
    hold(execute, write_key(run))
    jobs = execute("SELECT job FROM queue WHERE run = ?", run)
    accepted = {question for job in jobs for question in json.loads(job)["answers"]}
    for answer in answers:
        if answer.question in accepted:
            raise Conflict(f"Someone else has answered {answer.question} of run {run} first.")
