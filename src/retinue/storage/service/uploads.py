"""Files that were sent to a server, for runs to name. Their contents lie with the blobs."""

import time
from collections.abc import Mapping, Sequence

from retinue.core.files import File
from retinue.core.threads import in_thread
from retinue.storage.rows import Execute
from retinue.storage.sql import SqlStore
from retinue.storage.store import digests_in

_PUT = """
INSERT INTO uploads (id, owner, size, digest, sent, file) VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE SET sent = excluded.sent, used = FALSE
"""
_MENTIONS = """
SELECT event FROM events WHERE event LIKE ?
UNION ALL SELECT job FROM queue UNION ALL SELECT file FROM uploads
"""


class Uploads:
    def __init__(self, store: SqlStore) -> None:
        self._store = store

    async def put(self, owner: str | None, files: Mapping[str, File]) -> None:
        rows = [
            (id, owner or "", file.size, file.digest, time.time(), file.model_dump_json())
            for id, file in sorted(files.items())
        ]
        await self._store.transact(lambda execute: [execute(_PUT, *row) for row in rows])

    async def unused(self, owner: str | None) -> tuple[int, int]:
        """How many of the owner's uploads no run has named, and their bytes."""
        query = "SELECT size FROM uploads WHERE owner = ? AND NOT used"
        sizes = await self._store.query(query, owner or "")
        return len(sizes), sum(sizes)

    async def find(self, owner: str | None, ids: Sequence[str]) -> dict[str, File]:
        query = "SELECT file FROM uploads WHERE owner = ? AND id = ?"
        return await self._store.transact(
            lambda execute: {
                id: File.model_validate_json(file)
                for id in ids
                for file in execute(query, owner or "", id)
            }
        )

    async def mark_used(self, ids: Sequence[str]) -> None:
        update = "UPDATE uploads SET used = TRUE WHERE id = ?"
        await self._store.transact(lambda execute: [execute(update, id) for id in sorted(ids)])

    async def expire(self, sent_before: float) -> None:
        """Forget old uploads, and delete the contents of those that nothing else holds."""

        def expire(execute: Execute) -> list[str]:
            unused = execute(
                "SELECT DISTINCT digest FROM uploads WHERE sent < ? AND NOT used", sent_before
            )
            execute("DELETE FROM uploads WHERE sent < ?", sent_before)
            return [*{*unused} - digests_in(execute(_MENTIONS, '%"digest":"%'))] if unused else []

        if orphans := await self._store.transact(expire):
            await in_thread(self._store.blobs.remove, orphans, sent_before)
