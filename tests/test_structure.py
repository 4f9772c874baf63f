"""The shape of the source. import-linter holds the layers, and that there is no import circle."""

import ast
import inspect
import re
from collections import Counter
from pathlib import Path

import grimp
import pytest

import retinue
import retinue.testing
from retinue.core import events
from retinue.tracing import counts, timeline


def test_no_engine_module_is_imported_by_more_than_25_files():
    graph = grimp.build_graph("retinue", cache_dir=None)
    modules = graph.find_descendants("retinue.engine")
    importers = {name: len(graph.find_modules_that_directly_import(name)) for name in modules}
    assert len(importers) > 50
    assert {name: count for name, count in importers.items() if count > 25} == {}


def test_no_two_classes_share_a_name():
    trees = (ast.parse(file.read_text()) for file in Path(retinue.__file__).parent.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    ("types", "method"),
    [
        (counts.COUNTED_TYPES, counts.EventCounts.add),
        (timeline._STATE_CHANGES, timeline.Timeline._follow),
    ],
)
def test_a_set_of_types_that_guards_a_match_has_all_of_its_cases(types, method):
    matched = re.findall(r"events\.(\w+)\(", inspect.getsource(method))
    assert {getattr(events, name).model_fields["type"].default for name in matched} == types


def test_every_public_method_has_a_docstring_that_names_its_arguments():
    public = [
        getattr(module, name) for module in (retinue, retinue.testing) for name in module.__all__
    ]
    members = [
        getattr(member, "fget", getattr(member, "__func__", member))
        for kind in filter(inspect.isclass, public)
        for name, member in vars(kind).items()
        if not name.startswith(("_", "model_"))
    ]
    functions = [each for each in [*public, *members] if inspect.isfunction(each)]
    assert len(functions) > 70
    for function in functions:
        text = function.__doc__ or ""
        arguments = inspect.signature(function).parameters.keys() - {"self", "cls"}
        names_them = all(f"`{name}`" in text for name in arguments)
        assert text and (names_them or text.startswith("The same as")), function.__qualname__
