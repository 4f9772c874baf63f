"""The child process that holds a DuckDB. It lives no longer than its standard input.

DuckDB's own memory limit misses large values, and it cannot be interrupted while it builds one; a
process can be limited and killed. This is run by path and imports nothing of Retinue.
"""

import os
import pickle
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import duckdb

_LONGEST_ROW = 16_000_000
_BATCH_BYTES = 20_000


def main() -> None:
    settings, most_bytes = pickle.load(sys.stdin.buffer)
    connection = duckdb.connect(config=settings)
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    requests: SimpleQueue[str | None] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    while True:
        query = requests.get()
        reply: Any
        try:
            reply = _batch(connection) if query is None else _start(connection, query)
        except MemoryError:
            reply = "Out of Memory"
        except Exception as error:
            reply = str(error)[:2000]
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _listen(requests: "SimpleQueue[str | None]") -> None:
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _start(connection: duckdb.DuckDBPyConnection, query: str) -> list[str]:
    return [column[0] for column in connection.execute(query).description or ()]


def _batch(connection: duckdb.DuckDBPyConnection) -> list[Any]:
    rows, size = [], 0
    while size < _BATCH_BYTES and (row := connection.fetchone()) is not None:
        if (size := size + len(pickle.dumps(row))) > _LONGEST_ROW:
            raise ValueError("string or blob too big")
        rows.append(row)
    return rows


if __name__ == "__main__":
    main()
