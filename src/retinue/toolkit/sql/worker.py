"""The child process that holds a database engine. It lives no longer than its standard input.

An engine's own limits miss large values, and it cannot be interrupted while it builds one; a
process can be limited and killed. This is run by path and imports nothing of Retinue.
"""

import os
import pickle
import sqlite3
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

_LONGEST_ROW = 16_000_000
_BATCH_BYTES = 20_000

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_READING_PRAGMAS = {
    "data_version",  # full-text search asks for it
    "foreign_key_list",
    "index_info",
    "index_list",
    "table_info",
    "table_list",
    "table_xinfo",
}
_UNSAFE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}


def main() -> None:
    """Answer each request with a list, or with the text of an error."""
    requests: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    cursor: Any = None
    while True:
        reply: list[Any] | str = []
        try:
            match requests.get():
                case "open", dialect, settings, most_bytes:
                    cursor = _sqlite(**settings) if dialect == "SQLite" else _duckdb(settings)
                    _limit_memory(most_bytes)
                case "execute", *statement:
                    reply = [column[0] for column in cursor.execute(*statement).description or ()]
                case "fetch", most:
                    reply = _batch(cursor, most)
        except MemoryError:
            reply = "Out of Memory"
        except Exception as error:
            reply = str(error)[:2000]
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _listen(requests: "SimpleQueue[tuple[Any, ...]]") -> None:
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _limit_memory(most_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))


def _duckdb(settings: dict[str, Any]) -> Any:
    import duckdb

    return duckdb.connect(config=settings)


def _sqlite(main: str, attached: dict[str, str], heap_bytes: int) -> sqlite3.Cursor:
    connection = sqlite3.connect(main, uri=True, isolation_level=None)
    connection.execute(f"PRAGMA hard_heap_limit = {heap_bytes}")
    for schema, uri in attached.items():
        connection.execute("ATTACH ? AS ?", (uri, schema))
    connection.execute("PRAGMA query_only = ON")
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_ROW)
    connection.set_authorizer(_authorize)
    return connection.cursor()


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_FUNCTION:
        allowed = second not in _UNSAFE_FUNCTIONS
    elif action == sqlite3.SQLITE_PRAGMA:
        allowed = (first or "").lower() in _READING_PRAGMAS
    elif action == sqlite3.SQLITE_UPDATE:
        # Opening a virtual table such as json_each asks for this, and writes nothing.
        allowed = first == "sqlite_master"
    else:
        allowed = action in _READING
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _batch(cursor: Any, most: int) -> list[Any]:
    rows: list[Any] = []
    size = 0
    while size < _BATCH_BYTES and len(rows) < most and (row := cursor.fetchone()) is not None:
        if (size := size + len(pickle.dumps(row))) > _LONGEST_ROW:
            raise ValueError("string or blob too big")
        rows.append(row)
    return rows


if __name__ == "__main__":
    main()
