"""The trace page: the viewer and one run's data, in a file that needs nothing else."""

import base64
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files

from pydantic_core import to_json

from retinue.core.changes import changes_of
from retinue.core.errors import StoreError
from retinue.core.events import Event
from retinue.core.files import File
from retinue.core.sharing import ContextKeys
from retinue.core.views import as_run
from retinue.storage.blobs import Blobs
from retinue.storage.patch import patch_of
from retinue.tracing.overview import overview_of
from retinue.tracing.questions import shown_question
from retinue.tracing.story import shown_entries
from retinue.tracing.timeline import Timeline

LARGEST_EMBEDDED_FILE = 5 * 1024**2
MOST_EMBEDDED_BYTES = 20 * 1024**2

_VIEWER = files("retinue.tracing") / "viewer"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)


def trace_page(journal: Sequence[Event], timeline: Timeline, blobs: Blobs) -> str:
    record = timeline.record
    run = as_run(record, ContextKeys())
    questions = [shown_question(each, record, can_answer=False) for each in run.questions]
    data = {
        "run": overview_of(run, questions, timeline),
        "entries": shown_entries(journal),
        "contents": _contents(run.files, blobs),
        "diff": _diff(journal, blobs) if record.files_changed else None,
    }
    script = "".join(_modules("trace.js", {}).values())
    style = "".join((_VIEWER / name).read_text("utf-8") for name in ("base.css", "run.css"))
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With no "<" in it, the data cannot end its own element.
    text = to_json(data).decode().replace("<", "\\u003c")
    page = (_VIEWER / "trace.html").read_text("utf-8")
    return page.format(policy=policy, style=style, script=script, data=text)


def _modules(name: str, found: dict[str, str]) -> dict[str, str]:
    """The text of a module and of all that it imports, each after its own imports."""
    if name not in found:
        text = (_VIEWER / name).read_text("utf-8")
        for imported in _IMPORT.findall(text):
            _modules(imported, found)
        found[name] = _IMPORT.sub("", text)
    return found


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _contents(written: Sequence[File], blobs: Blobs) -> dict[str, str]:
    """Base64 by digest, for as many files as fit, the smallest first."""
    contents, room = {}, MOST_EMBEDDED_BYTES
    for file in sorted(written, key=lambda file: file.size):
        if file.size <= min(room, LARGEST_EMBEDDED_FILE):
            with suppress(OSError, StoreError):  # the page then says that it lacks the file
                content = blobs.path(file.digest).read_bytes()
                contents[file.digest], room = base64.b64encode(content).decode(), room - file.size
    return contents


def _diff(journal: Sequence[Event], blobs: Blobs) -> str | None:
    versions = (file for change in changes_of(journal) for file in (change.before, change.after))
    if sum(file.size for file in versions if file) <= LARGEST_EMBEDDED_FILE:
        with suppress(OSError, StoreError):
            return patch_of(journal, blobs)
    return None
