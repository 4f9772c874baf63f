"""The example tier's life: loaded on first use, refitted as it learns, and never fatal."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from retinue.core.agent import Agent
from retinue.core.errors import StoreError, missing_extra
from retinue.core.folding import fold
from retinue.core.routing import Routing
from retinue.core.text import storable
from retinue.routing import cache
from retinue.routing.declared import MAX_EXAMPLES
from retinue.routing.directory import Directory
from retinue.routing.example_store import MAX_LENGTH, ExampleStore

if TYPE_CHECKING:
    from retinue.routing.matcher import Matcher

T = TypeVar("T")
Labelled = Sequence[tuple[str, str | None]]

RETRY_SECONDS = 300  # after the encoder failed to load
_EXTRA = ("numpy", "scipy", "onnxruntime", "tokenizers", "safetensors", "huggingface_hub")

log = logging.getLogger("retinue")


class ExampleTier:
    def __init__(
        self, agents: Sequence[Agent], declared: Labelled, store: ExampleStore, settings: Routing
    ) -> None:
        self._agents, self._declared, self._store = agents, declared, store
        self._embeddings = settings.embeddings
        self._lock = threading.RLock()
        self._revision: str | None = None
        self._examples = declared
        self._matcher: Matcher | None = None
        self._fitted = declared
        """The examples that the matcher has, or last failed to get."""
        self._refitting = threading.Lock()
        self._directory: Directory | None = None
        self._retry_at = 0.0
        self._accepted: tuple[str | None, dict[str, str]] = None, {}
        self.troubles: dict[str, str] = {}
        """What has been warned of, by the part that failed."""

    def examples(self) -> Labelled:
        """The declared examples and the accepted ones, as of now."""
        with self._lock:
            try:
                if (revision := self._store.revision()) != self._revision:
                    self._examples = self._with_accepted()
                    self._revision, self._directory = revision, None
            except StoreError as error:
                self.warn_once("store", str(error))
            return self._examples

    def accepted_agent(self, text: str) -> str | None:
        """The agent of the latest accepted example that has this very text.

        It takes no lock, so a request that a rule routes never waits for the encoder to load.
        """
        read_at, agents = self._accepted
        try:
            if (revision := self._store.revision()) != read_at:
                agents = {
                    _wording(each.text): each.agent for each in self._store.having("accepted")
                }
                self._accepted = revision, agents
        except StoreError as error:
            self.warn_once("store", str(error))
        return agents.get(_wording(text)) if agents and len(text) <= 2 * MAX_LENGTH else None

    def directory(self) -> Directory:
        with self._lock:
            examples = self.examples()
            self._directory = self._directory or Directory(self._agents, examples)
            return self._directory

    def ask(self, question: Callable[["Matcher"], T]) -> T | None:
        """The matcher's answer. None when there are no examples, or the encoder fails."""
        try:
            matcher = self._load()
            return question(matcher) if matcher else None
        except Exception as error:  # the encoder is anyone's code, and the supervisor can cope
            absent = isinstance(error, ImportError) and (error.name or "").startswith(_EXTRA)
            cause = missing_extra("It", "routing") if absent else f"Its encoder failed: {error}"
            self.warn_once("encoder", f"Routing by examples is off, so the model routes. {cause}")
            log.debug("The example tier failed", exc_info=True)
            return None

    def refit(self) -> None:
        """Bring a loaded matcher up to date. Until then, requests are given the one before."""
        with self._refitting:
            while self._matcher and (examples := self.examples()) is not self._fitted:
                try:
                    self._matcher = self._fit(examples) if examples else None
                except Exception:  # the next request tries again, and warns
                    self._matcher = None
                self._fitted = examples
                if self.examples() is not examples:  # some may be a forgotten user's
                    cache.clear()

    def warn_once(self, part: str, message: str) -> None:
        if self.troubles.setdefault(part, message) is message:  # atomic, so it needs no lock
            log.warning("%s", message)

    def _load(self) -> "Matcher | None":
        with self._lock:
            examples = self.examples()
            if self._matcher is None and examples and time.monotonic() >= self._retry_at:
                try:
                    self._matcher, self._fitted = self._fit(examples), examples
                except Exception:
                    self._retry_at = time.monotonic() + RETRY_SECONDS
                    raise
            elif self._matcher and examples is not self._fitted and not self._refitting.locked():
                threading.Thread(target=self.refit, name="retinue-refit").start()
            return self._matcher

    def _fit(self, examples: Labelled) -> "Matcher":
        from retinue.routing.encoder import load_encoder
        from retinue.routing.matcher import Matcher

        rows = [(storable(text), agent) for text, agent in examples]
        return Matcher(self._agents, rows, load_encoder(self._embeddings))

    def _with_accepted(self) -> Labelled:
        """The latest word on a text replaces earlier ones. Past the limit, the newest are kept."""
        room = MAX_EXAMPLES - len(self._declared)
        accepted = self._store.having("accepted")[-room:] if room else []
        learned = {fold(example.text): (example.text, example.agent) for example in accepted}
        return [*(row for row in self._declared if fold(row[0]) not in learned), *learned.values()]


def _wording(text: str) -> str:
    folded = fold(storable(text))
    return folded.rstrip(" .?!。") or folded
