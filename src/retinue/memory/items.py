"""One team's memory, as items of a LangGraph store."""

from typing import Any
from urllib.parse import quote

from langgraph.store.base import Item

from retinue.storage.items import ItemStore, check_version, items_in

FORMAT_VERSION = 1

Place = tuple[str, ...]


class MemoryItems:
    """Its methods block. With no team, it is the memory of all the teams in the store."""

    def __init__(self, store: ItemStore, team: str | None) -> None:
        self.store, self._team = store, team

    def put(self, place: Place, key: str, value: dict[str, Any]) -> None:
        with self.store.open() as store:
            stamped = {"version": FORMAT_VERSION, **value}
            store.put(self._namespace(place), key, stamped, index=False)

    def items(self, *place: str) -> list[Item]:
        if not self.store.exists:
            return []
        with self.store.open() as store:
            return check_version(items_in(store, self._namespace(place)), FORMAT_VERSION, "memory")

    def remove(self, *items: Item) -> None:
        with self.store.open() as store:
            for item in items:
                store.delete(item.namespace, item.key)

    def _namespace(self, place: Place) -> Place:
        names = (self._team, *place) if self._team else ()
        return ("retinue", "memory", *(quote(name, safe="").replace(".", "%2E") for name in names))
