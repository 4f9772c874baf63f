"""`retinue init`: the sample application, with the files that make it a project."""

import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retinue.core.errors import InputError
from retinue.tracing.text import plain

if TYPE_CHECKING:
    from retinue.core.installation import Installation

_APPLICATION = ("graph", "agents", "tools", "langgraph.json", "cases.yaml")
_TEMPLATES = Path(__file__).with_name("project_files")
_EXTRAS = "local,routing"  # with these, it runs with no key


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Start a project from the sample application, a brokerage's desk."""
    from retinue.core.installation import Installation, shell_line

    installation = Installation.find()
    requirement = installation.requirement(_EXTRAS)
    try:
        if taken := [name for name in _APPLICATION if (folder / name).exists()]:
            raise InputError(f"{folder} already has {', '.join(taken)}. Name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        _copy_application(folder)
        kept = _write_project_files(folder, requirement)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    if {"Makefile", "pyproject.toml"} & {*kept}:
        commands = ['retinue run "Check my last five trades for compliance"', "python -m pytest"]
    else:
        commands = ["make test", "make run"]
    steps = "\n  ".join([shell_line("cd", str(folder)), *commands])
    print(plain(f"The project is in {folder}. It needs no key. Next:\n\n  {steps}\n"), flush=True)
    for note in _notes(installation, kept):
        print(plain(note), file=sys.stderr)


def _copy_application(folder: Path) -> None:
    package = Path(__file__).parents[1]
    source = package / "_application" if (package / "_application").is_dir() else package.parents[1]
    for name in _APPLICATION:
        if (source / name).is_dir():
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source / name, folder / name, ignore=caches)
        else:
            shutil.copyfile(source / name, folder / name)


def _write_project_files(folder: Path, requirement: str) -> list[str]:
    """Returns the names of those that the folder had already, which are left as they are."""
    name = "-".join(re.findall("[a-z0-9]+", folder.resolve().name.lower()))
    name = "desk" if name in ("", "retinue") else name  # a project cannot depend on itself
    kept = []
    for template in sorted(_TEMPLATES.rglob("*.template")):
        path = template.relative_to(_TEMPLATES).with_suffix("")
        if (target := folder / path).exists():
            kept.append(path.as_posix())
            continue
        text = template.read_text(encoding="utf-8")
        text = text.replace("{{name}}", name).replace("{{retinue}}", requirement)
        target.parent.mkdir(exist_ok=True)
        target.write_text(text, encoding="utf-8")
    return kept


def _notes(installation: "Installation", kept: list[str]) -> list[str]:
    notes = [f"It kept your own {', '.join(kept)}."] if kept else []
    if ".gitignore" in kept:
        notes.append("Have git ignore .env, .retinue/ and .venv/.")
    if "pyproject.toml" in kept:
        notes.append(f"Add this to your dependencies: {installation.requirement(_EXTRAS)}")
    elif installation.is_gone:
        notes.append(
            f"Retinue was installed from {installation.path}, which is no longer there. "
            "Put its new place or its git URL in pyproject.toml first."
        )
    elif installation.path:
        notes.append(
            f"pyproject.toml takes Retinue from {installation.path}. "
            "To use the project on another machine, put Retinue's git URL there."
        )
    return notes
