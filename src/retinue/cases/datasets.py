"""The examples of a LangSmith dataset as cases."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import convert_to_messages

from retinue.core.errors import ConfigError, InputError
from retinue.core.text import as_json

PREFIX = "langsmith:"

_EXPECTATIONS = {"agent", "calls", "no_calls", "contains", "status", "judge", "check"}
# Whoever can edit a dataset must not be able to run code here, or to have a file sent out.
_LOCAL_KEYS = {"check", "files"}


def examples_of(dataset: str) -> list[Any]:
    from langsmith import Client
    from langsmith.utils import LangSmithError

    try:
        examples = list(Client(auto_batch_tracing=False).list_examples(dataset_name=dataset))
    except LangSmithError as error:
        raise InputError(
            f"Cannot read the LangSmith dataset {dataset!r}: {error}. "
            "Check its name, and LANGSMITH_API_KEY."
        ) from None
    return sorted(examples, key=lambda example: (example.created_at, str(example.id)))


def as_case(inputs: Mapping[str, Any] | None, outputs: Mapping[str, Any] | None) -> dict[str, Any]:
    """A case's own keys mean what they do in a file. Any other output is a reference answer."""
    inputs, outputs = inputs or {}, outputs or {}
    case = dict(inputs) if inputs.keys() & {"request", "turns"} else _asked(inputs)
    case |= {key: value for key, value in outputs.items() if key in _EXPECTATIONS}
    turns = case["turns"] if isinstance(case.get("turns"), list) else []
    for part in (case, *(turn for turn in turns if isinstance(turn, Mapping))):
        if local := _LOCAL_KEYS & part.keys():
            raise ConfigError(f"a dataset cannot have {min(local)!r}. Put this case in a file")
    if reference := {key: value for key, value in outputs.items() if key not in _EXPECTATIONS}:
        own = case.get("judge") or []
        agrees = f"The answer agrees with this reference: {_text(reference)}"
        case["judge"] = [*([own] if isinstance(own, str) else own), agrees]
    return case


def _asked(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if inputs.keys() != {"messages"} or not isinstance(inputs["messages"], list):
        return {"request": _text(inputs) if inputs else ""}
    try:
        messages = convert_to_messages(inputs["messages"])
    except Exception as error:
        raise ConfigError(f"its messages cannot be read: {error}") from None
    return {"turns": [str(message.text) for message in messages if message.type == "human"]}


def _text(fields: Mapping[str, Any]) -> str:
    (first, *more) = fields.values()
    return first if isinstance(first, str) and not more else as_json(fields)
