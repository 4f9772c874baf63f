"""The contents of files under a LangGraph host, which has no place for them."""

import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_data_path

from retinue.core.private_files import private_file
from retinue.core.text import as_json
from retinue.storage.blobs import Blobs


class HostedBlobs(Blobs):
    """Keeps contents in the account's data folder. A temporary one would not outlive a question.

    The journals are the host's, so an empty file beside each content says who has written it.
    """

    def __init__(self, team: str, user: str | None) -> None:
        super().__init__(user_data_path("retinue") / "contents")
        self._writer = hashlib.sha256(as_json([team, user]).encode()).hexdigest()[:32]

    def put_all(self, contents: Sequence[bytes | Path]) -> list[tuple[str, int]]:
        kept = super().put_all(contents)
        for digest, _ in kept:
            private_file(self.folder / "writers" / digest / self._writer)
        return kept

    def forget(self) -> int:
        """Remove the contents that only this user has written. Returns how many went."""
        began, unused = time.time(), []
        for mark in [*self.folder.glob(f"writers/*/{self._writer}")]:
            mark.unlink()
            if not any(mark.parent.iterdir()):
                mark.parent.rmdir()
                unused.append(mark.parent.name)
        self.remove(unused, began)
        return len(unused)
