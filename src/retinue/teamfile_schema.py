"""The team file's JSON Schema, derived from the types that check it."""

import ast
import inspect
import itertools
import textwrap
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from retinue.core.agent import Endpoint
from retinue.core.schemas import lean_schema
from retinue.core.settings import TeamSettings

_CODE = {"type": "string", "description": '"module:name", found beside the team file'}


class _AsTyped(GenerateJsonSchema):
    """Describes what a file may hold, which is a little more than its settings' types say."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return dict(_CODE)

    def is_subclass_schema(self, schema: Any) -> JsonSchemaValue:
        return dict(_CODE)

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number", "boolean"]}

    def list_schema(self, schema: Any) -> JsonSchemaValue:
        many = super().list_schema(schema)
        return {"anyOf": [many, many["items"], {"type": "null"}]}

    def dataclass_schema(self, schema: Any) -> JsonSchemaValue:
        return _documented(super().dataclass_schema(schema), schema["cls"])

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        return _documented(super().model_schema(schema), schema["cls"])


def team_file_schema() -> dict[str, Any]:
    schema = TypeAdapter(TeamSettings).json_schema(schema_generator=_AsTyped)
    kinds = schema["$defs"]
    kinds["Endpoint"] = TypeAdapter(Endpoint).json_schema(schema_generator=_AsTyped)
    one_model = [{"type": "string"}, {"$ref": "#/$defs/Endpoint"}]
    for owner in (schema, kinds["Agent"], kinds["Supervisor"]):
        owner["properties"]["model"]["anyOf"] = [
            *one_model,
            {"type": "array", "items": {"anyOf": one_model}},
        ]
    return {"$schema": _AsTyped.schema_dialect, "title": "Retinue team file", **lean_schema(schema)}


def _documented(schema: JsonSchemaValue, kind: type) -> JsonSchemaValue:
    """Pydantic can read fields' docstrings too, but would do so at every import."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    assert isinstance(definition, ast.ClassDef)
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=text)):
                schema["properties"][key]["description"] = text
    for field in schema["properties"].values():
        if field.get("default", ...) is None:
            del field["default"]
    return schema
