"""A request that has been checked and can wait its turn."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from retinue.core.files import File
from retinue.core.guards import GuardStop
from retinue.core.identity import Identity
from retinue.core.rows import MapJob
from retinue.core.situation import Exchange


class Order(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    """The id of the run that the order becomes."""
    thread: str
    request: str
    user: str | None = None
    owner: str | None = None
    """The server's token that made the request. Owners share no thread, workspace or memory."""
    login: str | None = None
    """The account that gave the order on the command line."""
    trial: str | None = None
    """See `RunStarted.trial`."""
    files: list[File] = []
    """The attached files, whose contents are in the store already."""
    context: dict[str, Any] = {}
    given_keys: list[str] | None = None
    """The keys of `context` that the caller gave. The others follow the thread, unless None."""
    limits: dict[str, Any] = {}
    result_type: str | None = None
    """See `ResultType.reference`."""
    map: MapJob | None = None
    history: list[Exchange] | None = None
    """A chat client's account of the conversation, which then stands in for the thread's."""
    instructions: str | None = None
    """A chat client's system messages."""
    stop: GuardStop | None = None
    """Why a guard did not pass the request, which is then not kept."""

    @property
    def identity(self) -> Identity:
        return Identity(self.owner, self.user)

    @property
    def given_context(self) -> dict[str, Any]:
        return {key: self.context[key] for key in self.given_keys or ()}
