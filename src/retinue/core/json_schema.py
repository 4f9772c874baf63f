"""Validating against a JSON Schema that a client has sent, in bounded time and with no fetch."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Annotated, Any

import regex
from pydantic import AfterValidator

from retinue.core.errors import missing_extra
from retinue.core.text import as_json, one_line
from retinue.core.values import check_value

MAX_SCHEMA_CHARS = 50_000

_PATTERN_SECONDS = 0.1
_REFERENCES_PER_CHARACTER = 10


def checked_type(schema: Mapping[str, Any]) -> Any:
    """A type for Pydantic whose values are those that the schema allows."""
    if not find_spec("jsonschema"):
        raise missing_extra("A JSON Schema", "server")
    from jsonschema import Draft202012Validator, ValidationError, exceptions, validators
    from referencing import Registry

    check_value(schema, MAX_SCHEMA_CHARS)
    # The library would match the first with no time limit, and go round our checks for the others.
    schema = {key: value for key, value in schema.items() if key != "$schema"}
    for keyword in ("patternProperties", "$dynamicRef", "$schema"):
        if f'"{keyword}":' in as_json(schema):
            raise ValueError(f"its {keyword} is not supported")
    Draft202012Validator.check_schema(schema)

    def matches(_: Any, pattern: str, value: Any, __: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def check(data: Any) -> Any:
        steps = iter(range(_REFERENCES_PER_CHARACTER * len(as_json(data)) + 1_000))

        def follows(*arguments: Any) -> Any:
            if next(steps, None) is None:
                raise ValueError("its schema has too many references to follow")
            return Draft202012Validator.VALIDATORS["$ref"](*arguments)

        keywords = {"pattern": matches, "$ref": follows}
        bounded = validators.extend(Draft202012Validator, keywords)  # type: ignore[no-untyped-call]
        if error := exceptions.best_match(bounded(schema, registry=Registry()).iter_errors(data)):
            raise ValueError(f"{error.json_path}: {one_line(error.message, 300)}")
        return data

    return Annotated[Any, AfterValidator(check)]
