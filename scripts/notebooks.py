"""Run the notebooks, and store their outputs in a form that a git host shows."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

NOTEBOOKS = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb"))

_NOT_SHOWN = re.compile(r"<(script|iframe)\b")
_STYLE_SHEET = re.compile(r"<style\b.*?</style>\s*", re.DOTALL)


def executed(path: Path) -> NotebookNode:
    """The notebook with fresh outputs, and with nothing about the machine that ran it."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        timeout=200,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    notebook.metadata.pop("language_info", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [_for_a_git_host(each) for each in cell.outputs if _is_a_result(each)]
    return notebook


def _is_a_result(output: NotebookNode) -> bool:
    """Live progress leaves an empty display behind, and stderr has notices of first downloads."""
    return output.get("name") != "stderr" and output.get("data") != {"text/plain": ""}


def _for_a_git_host(output: NotebookNode) -> NotebookNode:
    """Keep one form of the output: its HTML, unless a host would strip that, else its text."""
    if html := output.get("data", {}).get("text/html"):
        if _NOT_SHOWN.search(html):
            output.data = {"text/plain": output.data["text/plain"]}
        else:
            output.data = {"text/html": _STYLE_SHEET.sub("", html)}
    return output


if __name__ == "__main__":
    for path in NOTEBOOKS:
        nbformat.write(executed(path), path)
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")
