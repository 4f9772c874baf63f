"""A tool's arguments: written under its schema, and kept only where the request bears them out."""

import json
import re
from collections.abc import Sequence
from typing import Any

from retinue.core.errors import RetinueError
from retinue.models.local.english import NUMBER, content_words, in_digits, says, terms
from retinue.models.local.job import Call, Function, Job, Outcome
from retinue.models.local.prompt import Message, Prompt, clip, lesson
from retinue.models.local.runtime import Session

_Schema = dict[str, Any]

_SYSTEM = "Give the function's arguments as JSON. Leave out any that the request does not mention."
_EXAMPLES = [
    (
        "Function: book_room(town: string, nights: integer, view?: string) Reserve a room\n"
        "Request: I need 3 nights in Lyon",
        '{"town": "Lyon", "nights": 3}',
    ),
    (
        "Function: flights(airport: string, limit?: integer) Departures, by airport code\n"
        "Request: What is leaving from Madrid?",
        '{"airport": "MAD"}',
    ),
]


class Missing(Exception):
    """The request does not give something that the tool requires."""

    def __init__(self, tool: Function, name: str) -> None:
        self.question = f'What should I give {tool.name} as "{name}"?'


def fill(
    session: Session, tool: Function, text: str, job: Job, failure: Outcome | None = None
) -> Call:
    situation = job.situation
    context = [*situation.results.values(), *(o.result for o in job.work if not o.failed)]
    text = in_digits(clip(text, 2000))
    known = " ".join([text, *(clip(result, 600) for result in context)])
    required = tool.parameters.get("required", [])
    properties = {}
    for name, schema in tool.parameters.get("properties", {}).items():
        narrowed = _narrowed(_without_null(schema), known if name in required else text)
        if narrowed is not None:
            properties[name] = narrowed
        elif name in required and _is_number(_without_null(schema)):
            raise Missing(tool, name)
        elif name in required:
            properties[name] = schema
    if not properties:
        return Call(tool.name, {})

    facts = "".join(f"Known: {clip(result, 600)}\n" for result in context)
    messages = lesson(_SYSTEM, _EXAMPLES, f"Function: {_signature(tool)}\n{facts}Request: {text}")
    if failure:
        retry = f"That failed: {clip(failure.result, 400)}\nCorrect the arguments."
        messages += [("assistant", json.dumps(failure.call.arguments)), ("user", retry)]
    # A small model skips what it may skip, so it must write every argument that might apply.
    wanted = [name for name in properties if name in required or _is_closed(properties[name])]
    arguments = _write(
        session, messages, tool.parameters | {"properties": properties, "required": wanted}
    )
    return Call(tool.name, _borne_out(arguments, tool, known, strict=bool(failure)))


def fill_exactly(session: Session, tool: Function, messages: Sequence[Message]) -> Call:
    """For a caller that demands this call, such as `with_structured_output`."""
    role, text = messages[-1]
    ask = (role, f"{text}\n\nReply with JSON for {_signature(tool)}")
    return Call(tool.name, _write(session, [*messages[:-1], ask], tool.parameters))


def _write(session: Session, messages: Sequence[Message], schema: _Schema) -> dict[str, Any]:
    written = session.think(Prompt(messages, schema=schema | {"additionalProperties": False}))
    if not written:
        raise RetinueError("The embedded model ran out of room writing a tool's arguments.")
    arguments: dict[str, Any] = json.loads(written, strict=False)
    return arguments


def _signature(tool: Function) -> str:
    required = tool.parameters.get("required", [])
    parts, notes = [], []
    for name, schema in tool.parameters.get("properties", {}).items():
        plain = _without_null(schema)
        kind = "|".join(map(str, plain.get("enum", []))) or plain.get("type", "object")
        parts.append(f"{name}{'' if name in required else '?'}: {kind}")
        if "description" in schema:
            notes.append(f"\n{name}: {clip(schema['description'], 120)}")
    return f"{tool.name}({', '.join(parts)}) {clip(tool.description, 300)}{''.join(notes)}"


def _without_null(schema: _Schema) -> _Schema:
    options: list[_Schema] = [o for o in schema.get("anyOf", []) if o.get("type") != "null"]
    return options[0] if len(options) == 1 else schema


def _is_number(schema: _Schema) -> bool:
    return schema.get("type") in ("integer", "number")


def _is_closed(schema: _Schema) -> bool:
    return "enum" in schema


def _narrowed(schema: _Schema, text: str) -> _Schema | None:
    """Admit only the numbers and choices that the text gives; None if it gives none."""
    if "enum" in schema:
        words = content_words(text) | set(terms(text))
        named = [v for v in schema["enum"] if (content_words(str(v)) or {str(v).lower()}) <= words]
        return {"enum": named} if named else None
    if not _is_number(schema):
        return schema
    numbers = _numbers(text) or ([1] if says(text, "one|single") else [])
    if schema["type"] == "integer":
        numbers = [number for number in numbers if isinstance(number, int)]
    return {"enum": list(dict.fromkeys(numbers))} if numbers else None


def _numbers(text: str) -> list[float]:
    signed = re.findall(rf"((?<![\w.])-)?({NUMBER.pattern})", text)
    plain = [sign + digits.replace(",", "") for sign, digits in signed]
    return [float(number) if "." in number else int(number) for number in plain]


def _borne_out(
    arguments: dict[str, Any], tool: Function, text: str, strict: bool
) -> dict[str, Any]:
    """Drop the optional values that the model made up. A number in the text serves only once."""
    required = tool.parameters.get("required", [])
    unused = _numbers(text) or [1]
    kept = {}
    for name in sorted(arguments, key=lambda name: name not in required):
        value = arguments[name]
        if isinstance(value, bool):
            given = bool(content_words(name) & content_words(text))
        elif isinstance(value, int | float):
            if given := value in unused:
                unused.remove(value)
        elif isinstance(value, str) and "enum" not in _without_null(
            tool.parameters["properties"][name]
        ):
            # After a failure the model would take any valid code from the error, such as a
            # stock that nobody asked for.
            given = _quoted(value, text) or (not strict and _abbreviates(value, text))
            if name in required and not given and _is_one_name(value):
                raise Missing(tool, name)
        else:
            given = bool(value)
        if given or name in required:
            kept[name] = value
    return kept


def _is_one_name(value: str) -> bool:
    """A code or a name must come from the user. A phrase or a formula may be the model's own."""
    return re.fullmatch(r"[\w@.#-]*", value) is not None


def _quoted(value: str, text: str) -> bool:
    core = value.strip("#$./ ")
    return bool(core) and says(text, re.escape(core))


def _abbreviates(value: str, text: str) -> bool:
    """Whether it may be the code for one of the text's names, as MAD is for Madrid."""
    return value.isupper() and bool(re.search(rf"\w {re.escape(value[0])}[a-z]", text))
