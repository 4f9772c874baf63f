"""Examples that a team gathers from use. None counts until a person accepts it."""

from collections.abc import Callable

from retinue.core.identity import Identity
from retinue.routing.example_store import Example, ExampleStore


class Examples:
    """A team's learned examples. Any number of threads and processes may share them."""

    def __init__(self, store: ExampleStore, refit: Callable[[], None]) -> None:
        self._store, self._refit = store, refit

    def candidates(self) -> list[Example]:
        """The examples that wait to be accepted or dropped, oldest first."""
        return self._store.having("candidate")

    def accepted(self) -> list[Example]:
        """The examples that routing uses beside the agents' own."""
        return self._store.having("accepted")

    def accept(self, *ids: str) -> None:
        """Use the candidates with these `ids` from the next request on. It waits for the fit."""
        self._store.mark(ids, "accepted")
        self._refit()

    def drop(self, *ids: str) -> None:
        """Forget the examples with these `ids`, accepted or not, and never propose them again."""
        self._store.mark(ids, "dropped")
        self._refit()

    def correct(self, text: str, agent: str) -> Example:
        """Say that the request `text` should have gone to `agent`. That makes it a candidate."""
        return self._store.propose(
            text, agent, "correction", Identity(None, None), by_a_person=True
        )
