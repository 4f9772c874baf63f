"""What is taken out of a trace on its way to LangSmith.

LangSmith's own `hide_inputs` and `hide_outputs` leave a call's parameters, metadata and error.
"""

import re
from collections.abc import Callable, Container
from typing import Any

from langsmith.run_trees import get_cached_client

Fields = dict[str, Any]
Filter = Callable[[Fields], Fields | None]
"""From the fields of a traced run to those to send, or to None to send nothing."""

_PLAIN_METADATA = re.compile(
    r"retinue_|langgraph_|ls_(?!stop)|(thread_id|checkpoint_ns|revision_id|usage_metadata)$"
)
_ERROR_CLASS = re.compile(r"\w+(?=\()")


class FilteredClient:
    """Stands in for a LangSmith client, which keeps its address, its settings and its queue."""

    def __init__(self, client: Any, filter: Filter) -> None:
        """With no `client`, it stands in for LangSmith's default one."""
        self._given, self._filter = client, filter

    def create_run(self, **fields: Any) -> None:
        if kept := self._filter(fields):
            self._client().create_run(**kept)

    def update_run(self, **fields: Any) -> None:
        if kept := self._filter(fields):
            self._client().update_run(**kept)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_given":  # copying asks before there is a client
            raise AttributeError(name)
        return getattr(self._client(), name)

    def _client(self) -> Any:
        return self._given or get_cached_client()


def nothing(fields: Fields) -> None:
    return None


def without_content(own_metadata: Container[str], fields: Fields) -> Fields:
    """Names, times, counts and the class of an error stay, as does the caller's own metadata."""
    extra, error = fields.get("extra") or {}, fields.get("error")
    metadata = {
        key: value
        for key, value in (extra.get("metadata") or {}).items()
        if key in own_metadata or _PLAIN_METADATA.match(key)
    }
    kind = _ERROR_CLASS.match(error or "")
    emptied: Fields = {
        "inputs": {},
        "outputs": {},
        "serialized": None,
        "attachments": None,
        "error": error and (kind[0] if kind else "Error"),
        "events": [{k: e.get(k) for k in ("name", "time")} for e in fields.get("events") or ()],
        "extra": {"metadata": metadata, "runtime": extra.get("runtime", {})},
    }
    return fields | {key: value for key, value in emptied.items() if fields.get(key) is not None}


def without_secrets(redact: Callable[[str], str], fields: Fields) -> Fields:
    """A provider's error may quote a key, and a tracer hears of it before the journal does."""

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [clean(item) for item in value]
        return redact(value) if isinstance(value, str) else value

    texts = fields.keys() & {"inputs", "outputs", "error", "events", "extra"}
    return fields | {key: clean(fields[key]) for key in texts}
