"""What a chat client has been told so far. It is in the store, so any server can go on from it."""

from pydantic import BaseModel

from retinue.server.names import id_from
from retinue.server.service import Service
from retinue.storage.service.queue import Receipt


class Bookmark(BaseModel):
    run: str = ""
    """The run that gave the last reply."""
    asked: list[str] = []
    """The ids of that run's questions which were open then."""
    waiting: list[str] = []
    """The conversation's runs whose answers the client has not had yet."""
    is_private: bool = True
    """False if two people could have this same conversation, and nothing would tell them apart."""
    request: str = ""
    """A digest of the request, where a repeat of it must be recognised."""


class Bookmarks:
    """One owner's. Each lasts for as long as its run is kept."""

    def __init__(self, service: Service, owner: str | None) -> None:
        self._queue, self._owner = service.queue, owner

    async def get(self, name: object) -> Bookmark | None:
        receipt = await self._queue.receipt(self._key(name))
        return Bookmark.model_validate_json(receipt.digest) if receipt else None

    async def put(self, name: object, bookmark: Bookmark) -> None:
        receipt = Receipt(key=self._key(name), digest=bookmark.model_dump_json())
        await self._queue.put_receipt(receipt, bookmark.run)

    async def drop(self, name: object) -> None:
        await self.put(name, Bookmark())  # a receipt that has no run counts as gone

    def _key(self, name: object) -> str:
        return id_from("bookmark", self._owner, name)
