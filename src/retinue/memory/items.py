"""One team's corner of a LangGraph store."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from urllib.parse import quote

from langgraph.store.base import BaseStore, Item

from retinue.core.errors import StoreError

FORMAT_VERSION = 1

_PAGE = 500

Place = tuple[str, ...]
OpenStore = Callable[[], AbstractContextManager[BaseStore]]


class MemoryItems:
    """Its methods block. With no team, it is the memory of all the teams in the store."""

    def __init__(self, store: OpenStore, team: str | None) -> None:
        self._open, self._team = store, team

    def put(self, place: Place, key: str, value: dict[str, Any]) -> None:
        with self._open() as store:
            stamped = {"version": FORMAT_VERSION, **value}
            store.put(self._namespace(place), key, stamped, index=False)

    def items(self, *place: str) -> list[Item]:
        namespace, found = self._namespace(place), list[Item]()
        with self._open() as store:
            while page := store.search(namespace, limit=_PAGE, offset=len(found)):
                found += page
        if any(item.value["version"] > FORMAT_VERSION for item in found):
            raise StoreError("A newer Retinue wrote this team's memory. Upgrade Retinue.")
        # Some stores match a prefix letter by letter, which would give "ann" Anna's items.
        return [item for item in found if tuple(item.namespace[: len(namespace)]) == namespace]

    def remove(self, *items: Item) -> None:
        with self._open() as store:
            for item in items:
                store.delete(item.namespace, item.key)

    def _namespace(self, place: Place) -> Place:
        names = (self._team, *place) if self._team else ()
        return ("retinue", "memory", *(quote(name, safe="").replace(".", "%2E") for name in names))
