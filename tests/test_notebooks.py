"""The notebooks run, and the outputs that they carry are the ones that they give."""

import re

import nbformat
import pytest

from scripts.notebooks import NOTEBOOKS, executed

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
# Ids, times, counts of tokens, and the first notebook's random secret.
VARIES = re.compile(r"\b[0-9a-f]{12,}\b|\d+\.\d+(e-\d+)?|\d[\d,]{2,}|(?<=flowerpot )\d+")


def texts(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    forms = (output.get("data") or {"text/plain": output.text} for output in outputs)
    return [form.get("text/html") or form["text/plain"] for form in forms]


@each_notebook
def test_a_notebook_gives_the_outputs_that_it_carries(path):
    stored, fresh = (
        [VARIES.sub("#", text) for text in texts(notebook)]
        for notebook in (nbformat.read(path, as_version=4), executed(path))
    )
    assert stored and stored == fresh, "To store the new outputs, run: make notebooks"


@each_notebook
def test_its_outputs_are_small_and_need_no_script_and_name_no_path(path):
    shown = "\n".join(texts(nbformat.read(path, as_version=4)))
    assert path.stat().st_size < 50_000
    assert not re.search(r"<(script|iframe|style)|(?<![\w<])/\w[\w.-]*/|\b[A-Z]:\\", shown)
