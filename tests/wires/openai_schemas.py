"""The JSON Schemas that OpenAI refuses, on either of its APIs."""


def schema_problem(tools, result_format):
    for tool in tools:
        schema = tool.get("parameters")
        if schema is None:
            continue
        if schema.get("type") != "object":
            return f"Invalid schema for function '{tool['name']}': it must be of type object"
        if "properties" not in schema:
            return f"Invalid schema for function '{tool['name']}': object schema missing properties"
        if any(part.get("type") == "array" and "items" not in part for part in _parts(schema)):
            return f"Invalid schema for function '{tool['name']}': array schema missing items"
    strict = [tool["parameters"] for tool in tools if tool.get("strict")]
    strict += [result_format["schema"]] if result_format.get("strict") else []
    for part in (part for schema in strict for part in _parts(schema)):
        if "oneOf" in part or ("$ref" in part and len(part) > 1):
            return "Invalid schema: oneOf, and keywords beside $ref, are not permitted"
        if part.get("type") == "object" and (
            part.get("additionalProperties") is not False
            or set(part.get("required", ())) != set(part.get("properties", ()))
        ):
            return "Invalid schema: every key must be required, and no other allowed"
    return None


def _parts(schema):
    if isinstance(schema, dict):
        yield schema
        named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        for part in [*named, *schema.get("anyOf", ()), schema.get("items")]:
            yield from _parts(part)
