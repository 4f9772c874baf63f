"""Holding the citations of an answer, and of the reports that it wrote, against what was read."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from retinue.core.citations import Citation, citations_in
from retinue.core.decoding import text_of
from retinue.core.files import File
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.runtime.step import Step

_REPORTS = (".md", ".txt", ".rst", ".html")
_DOCUMENTS = (".pdf", ".docx", ".pptx", ".xlsx", ".xlsm", ".html", ".htm")
_LARGEST_REPORT = 2_000_000
_MOST_CHECKED = 2_000
# A listing or an error of these names a file that was not read.
_TELL_THEIR_SOURCES = frozenset({"read_file", "search_files", "list_files", "search_knowledge"})


async def unread_citations(step: Step, answer: str) -> list[str]:
    """Those of something that the run has not read. A run with no documents is not checked."""
    if step.member.is_external:
        return []
    cited = [(citation, "") for citation in citations_in(answer)]
    for file in _reports(step):
        path = await step.resources.blobs.fetch(file.digest)
        text = await in_thread(text_of, await in_thread(path.read_bytes))
        cited += [(citation, f", in {file.path}") for citation in citations_in(text)]
    if not cited or not _has_documents(step):
        return []
    read = _Reading(step)
    distinct = dict.fromkeys(cited[:_MOST_CHECKED])
    return [*{f"{c}{where}": None for c, where in distinct if not await read.covers(c)}]


def _reports(step: Step) -> list[File]:
    """The texts that the task has created. One that it only edited has others' citations too."""
    table = step.workspace().table
    own = (table.get(path) for path in step.task.files_seen if path.lower().endswith(_REPORTS))
    given = (table.version(file.path, 1) or file for file in own if file)
    return [
        table[first.path]
        for first in given
        if first.task == table[first.path].task == step.task.id
        and first not in step.view.record.inherited
        and table[first.path].size <= _LARGEST_REPORT
    ]


def _has_documents(step: Step) -> bool:
    record, settings = step.view.record, step.view.roster.settings
    return (
        any(source.unit for source in record.sources)
        or bool(settings.knowledge or any(agent.knowledge for agent in settings.agents))
        or any(f.path.lower().endswith(_DOCUMENTS) for f in record.inherited)
        or any(source.path.lower().endswith(_REPORTS) for source in record.sources)
    )


class _Reading:
    def __init__(self, step: Step) -> None:
        self._step, self._record, self._files = step, step.view.record, step.workspace().table
        self._parts: dict[str, set[int | None]] = {}
        for source in self._record.sources:
            self._parts.setdefault(source.path, set()).add(source.number)

    async def covers(self, citation: Citation) -> bool:
        for path in filter(citation.is_of, self._parts):
            if {*citation.numbers} <= self._parts[path] or await self._is_within(citation, path):
                return True
        # An agent may name what it could not read, and what the run has written.
        if any(map(citation.is_of, [*self._record.unread, *self._record.files_changed])):
            is_scan = any(map(citation.is_of, self._record.unread))
            if not (is_scan and citation.numbers and _is_in_brackets(citation)):
                return True
        name = citation.name.casefold()
        if any(
            (c.name.casefold(), c.numbers) == (name, citation.numbers) for c in self._taken_over
        ):
            return True
        is_known = any(map(citation.is_of, [*self._parts, *self._files]))
        told = self._of_tools if is_known else (*self._of_tools, self._record.started.request)
        return not (is_known and citation.numbers and self._is_open_to_tools(citation)) and any(
            name in text.casefold() for text in told
        )

    def _is_open_to_tools(self, citation: Citation) -> bool:
        """Whether the file tools have shown parts of it, which then say what was read."""
        return any(map(citation.is_of, self._parts))

    async def _is_within(self, citation: Citation, path: str) -> bool:
        """Whether a PDF that was shown whole has those pages."""
        from retinue.toolkit.documents.document import UnreadableDocument
        from retinue.toolkit.documents.reader import read_document

        file = self._files.get(path)
        if not (file and None in self._parts[path] and path.lower().endswith(".pdf")):
            return False
        with suppress(UnreadableDocument):  # a model that can see may have read it all the same
            content = await self._step.resources.blobs.fetch(file.digest)
            document = await in_thread(read_document, content, ".pdf", file.digest)
            return max(citation.numbers) <= (document.parts[-1].number or 0)
        return True

    @cached_property
    def _taken_over(self) -> list[Citation]:
        """Those of the thread's earlier turns, and of agents whose reading this run cannot see."""
        view = self._step.view
        earlier = (
            call.result
            for each in view.earlier_calls.values()
            for made in each.values()
            for call in made
        )
        texts = [*(exchange.reply for exchange in view.history), *earlier]
        texts += [
            task.result or "" for task in self._record.tasks.values() if self._is_external(task)
        ]
        return [citation for text in texts for citation in citations_in(text)]

    def _is_external(self, task: TaskRecord) -> bool:
        member = self._step.view.agents.get(task.agent)
        return bool(member and member.is_external)

    @cached_property
    def _of_tools(self) -> tuple[str, ...]:
        """Other tools, such as a web search or a sandbox, read in ways that are not known."""
        return (*self._tool_texts(),)

    def _tool_texts(self) -> Iterator[str]:
        for task in self._record.tasks.values():
            for call in task.calls.values():
                is_other = call.started and call.name not in (
                    *_TELL_THEIR_SOURCES,
                    "write_file",
                    "edit_file",
                )
                if is_other and call.outcome and not call.outcome.fault:
                    yield f"{call.arguments}\n{call.outcome.result}"


def _is_in_brackets(citation: Citation) -> bool:
    return citation.lead.rfind("[") > citation.lead.rfind("]")
