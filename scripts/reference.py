"""Writes docs/api.md from the public names and their docstrings. Run it as `make docs`."""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
MODULES = ("retinue", "retinue.testing")
SUPPORTING = {
    "Keyword arguments": "TeamKeys RunOptions ResumeOptions MapOptions",
    "Keyword arguments of the client": "SubmitOptions WorkOptions ClientMapOptions",
    "Settings, which you write as dicts": "Limits Orchestration Routing",
    "What methods return": "Usage Route File MapRun Report Trace Stats Forgotten",
}
"""Classes that users meet but do not import."""
INTRODUCTION = """\
# API reference

These are all the public names. `make docs` writes this page from their docstrings. The other pages
say how to use them, starting with the [tutorial](tutorial.md). A method whose name begins with `a`,
such as `arun`, is the async twin of the one without it, and takes the same arguments.
"""
_WIDTH = 96


def reference() -> str:
    package = griffe.load("retinue", search_paths=[ROOT / "src"], allow_inspection=False)
    classes = {
        name: kind
        for module in _modules(package)
        for name, kind in module.members.items()
        if not kind.is_alias and kind.is_class
    }
    parts = [INTRODUCTION]
    for name in MODULES:
        module = package.modules_collection[name]
        public = [classes.get(str(each)) or module[str(each)] for each in module.exports]
        links = " · ".join(f"[{each.name}](#{each.name.lower()})" for each in public)
        parts += [f"## From `{name}`\n", links + "\n"]
        parts += (text for each in public for text in _section(each))
    for heading, names in SUPPORTING.items():
        parts.append(f"## {heading}\n")
        parts += (
            text for name in names.split() for text in _section(classes[name], made_by_users=False)
        )
    return "\n".join(parts)


def _modules(module) -> Iterator[griffe.Module]:
    yield module
    for inner in module.members.values():
        if not inner.is_alias and inner.is_module:
            yield from _modules(inner)


def _section(item, *, made_by_users: bool = True) -> Iterator[str]:
    yield f"### {item.name}\n"
    constructor = item.all_members.get("__init__") if item.is_class else item
    is_error = item.is_class and item.name.endswith("Error")
    is_written_out = made_by_users and not is_error and constructor and constructor.lineno
    if is_written_out:
        yield _signature(item.name, constructor)
    yield from _prose(item)
    if item.is_class:
        yield from _prose(constructor) if is_written_out else ()
        yield from _members(item)


def _members(kind) -> Iterator[str]:
    members = {
        name: member
        for name, member in kind.all_members.items()
        if not name.startswith(("_", "model_config"))
    }
    fields = [
        each
        for each in members.values()
        if each.is_attribute and (each.docstring or not _is_assigned(each))
    ]
    if fields:
        yield "\n".join(
            ["| Attribute | Type | Default | Is |", "|---|---|---|---|", *map(_row, fields), ""]
        )
    for name, member in members.items():
        is_a_twin = name.startswith("a") and name[1:] in members
        if member.is_function and member.docstring and not is_a_twin:
            twin = f" and `a{name}`" if f"a{name}" in members else ""
            yield f"#### `{kind.name}.{name}`{twin}\n"
            yield _signature(name, member)
            yield from _prose(member)


def _is_assigned(attribute) -> bool:
    """What `__init__` assigns is no part of the API, unless a docstring makes it so."""
    init = attribute.parent.members.get("__init__")
    return bool(init and init.lineno and init.lineno <= attribute.lineno <= init.endlineno)


def _row(field) -> str:
    # A factory, or a private name, would tell a reader nothing.
    default = re.sub(r"^_\w+\((.*)\)$|^[fF]ield\(.*", r"\1", str(field.value or ""))
    default = "" if _is_assigned(field) else default
    code = (f"`{part}`" if part else "" for part in (_type(field.annotation or ""), default))
    meaning = " ".join(field.docstring.value.split()) if field.docstring else ""
    cells = (cell.replace("|", "\\|") for cell in (f"`{field.name}`", *code, meaning))
    return f"| {' | '.join(cells)} |"


def _type(expression) -> str:
    """Without what `Annotated` adds for validation."""
    if isinstance(expression, griffe.ExprSubscript) and str(expression.left) == "Annotated":
        return _type(expression.slice.elements[0])
    return str(expression)


def _signature(name: str, function) -> str:
    parts = []
    for each in function.parameters:
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(each.kind.value, "")
        if each.kind.value == "keyword-only" and not any(part[0] == "*" for part in parts):
            parts.append("*")
        if each.name not in ("self", "cls"):
            hint = f": {_type(each.annotation)}" if each.annotation else ""
            default = f" = {each.default}" if each.default and not stars else ""
            parts.append(f"{stars}{each.name}{hint}{default}")
    returns = f" -> {function.returns}" if str(function.returns) != "None" else ""
    text = f"{name}({', '.join(parts)}){returns}"
    if len(text) > _WIDTH:
        text = "\n".join([f"{name}(", *(f"    {part}," for part in parts), f"){returns}"])
    return f"```text\n{text}\n```\n"


def _prose(item) -> Iterator[str]:
    """A paragraph with indented lines is a drawing or a list, whose layout must be kept."""
    for paragraph in item.docstring.value.split("\n\n") if item.docstring else ():
        is_laid_out = re.search(r"^ +", paragraph, re.MULTILINE)
        yield f"```text\n{paragraph}\n```\n" if is_laid_out else " ".join(paragraph.split()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
