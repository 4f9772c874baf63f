"""One team's corner of a LangGraph store."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from langgraph.store.base import BaseStore, Item

from retinue.core.errors import StoreError

FORMAT_VERSION = 1

_PAGE = 500

Place = tuple[str, ...]


class Shelf:
    """Its methods block."""

    def __init__(self, store: BaseStore, team: str) -> None:
        self._store, self._team = store, team

    def put(self, place: Place, key: str, value: dict[str, Any]) -> None:
        self._store.put(
            self._namespace(place), key, {"version": FORMAT_VERSION, **value}, index=False
        )

    def items(self, *place: str) -> Iterator[Item]:
        namespace, offset = self._namespace(place), 0
        while page := self._store.search(namespace, limit=_PAGE, offset=offset):
            offset += len(page)
            for item in page:
                if item.value["version"] > FORMAT_VERSION:
                    raise StoreError("A newer Retinue wrote this team's memory. Upgrade Retinue.")
                # Some stores match a prefix letter by letter, which would give "ann" Anna's items.
                if tuple(item.namespace[: len(namespace)]) == namespace:
                    yield item

    def remove(self, item: Item) -> None:
        self._store.delete(item.namespace, item.key)

    def _namespace(self, place: Place) -> Place:
        labels = (quote(label, safe="").replace(".", "%2E") for label in (self._team, *place))
        return ("retinue", "memory", *labels)
