"""Who was forgotten and when, so that what another machine still holds of them never moves in.

Only one-way digests are kept: of the user's name, and of the runs and requests that are all that
ties an earlier release's memories and examples to a user.
"""

import math
import time
from collections.abc import Iterable, Mapping
from typing import Any

from langgraph.store.base import BaseStore

from retinue.core.folding import fold
from retinue.core.names import new_id
from retinue.core.values import digest_of
from retinue.storage.items import check_version, items_in

FORMAT_VERSION = 1

_FORGOTTEN = ("retinue", "forgotten")


def note_forgotten(
    store: BaseStore, user: str, owner: str | None, runs: Iterable[str], requests: Iterable[str]
) -> None:
    """Note a forgotten user. `owner` is "" for one without, and None for that user of any owner."""
    digests = {
        _digest("user", owner, user),
        *(_digest("run", run) for run in runs),
        *(_digest("request", fold(request)) for request in requests if request.strip()),
    }
    value = {"version": FORMAT_VERSION, "time": time.time(), "digests": sorted(digests)}
    store.put(_FORGOTTEN, new_id(), value, index=False)


class ForgottenUsers:
    """The users that a store has noted as forgotten."""

    def __init__(self, store: BaseStore) -> None:
        items = check_version(items_in(store, _FORGOTTEN), FORMAT_VERSION, "forgotten users")
        notes = sorted((item.value for item in items), key=lambda note: note["time"])
        self._times = {digest: note["time"] for note in notes for digest in note["digests"]}

    def had(self, item: Mapping[str, Any], made: float = 0) -> bool:
        """Whether this memory or example, made at that time, was theirs before they went."""
        if "scope" in item:
            name = item["owner"] if item["scope"] == "user" else item.get("by", "")
            owner, _, user = name.rpartition("\t")
            origin = _digest("run", item.get("run"))
        else:
            owner, user = item.get("owner", ""), item.get("user", "")
            origin = _digest("request", fold(item.get("text", "")))
        digests = origin, _digest("user", owner, user), _digest("user", None, user)
        return any(made <= self._times.get(digest, -math.inf) for digest in digests)


def _digest(*parts: str | None) -> str:
    return digest_of(parts, 24)
