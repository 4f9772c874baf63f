"""Holding the citations of an answer, and of the reports that it wrote, against what was read."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath

from retinue.core.citations import Citation, can_be_cited, citations_in, has_pages
from retinue.core.decoding import text_of
from retinue.core.file_table import GUIDE
from retinue.core.files import File
from retinue.core.task_record import TaskRecord
from retinue.core.threads import in_thread
from retinue.engine.runtime.step import Step

_REPORTS = (".md", ".txt", ".rst", ".html")
_CODE = (
    *(".py", ".js", ".jsx", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".scala"),
    *(".c", ".cc", ".cpp", ".cs", ".swift", ".rb", ".php"),
)
_LARGEST_REPORT = 2_000_000
_MOST_CHECKED = 2_000
# A listing or an error of these names a file that was not read.
_READ = frozenset({"read_file", "search_files", "list_files", "search_knowledge"})
_WRITE = frozenset({"write_file", "edit_file"})


async def unread_citations(step: Step, answer: str) -> list[str]:
    """List the citations of what the run has not read. A run with no documents is not checked."""
    if step.member.is_external:
        return []
    cited = [(citation, "") for citation in citations_in(answer)]
    for file in _reports(step):
        path = await step.resources.blobs.fetch(file.digest)
        with suppress(FileNotFoundError):  # a store of format 1 left it on another machine
            text = await in_thread(text_of, await in_thread(path.read_bytes))
            cited += [(citation, f", in {file.path}") for citation in citations_in(text)]
    if not cited:
        return []
    read, is_checked = _Reading(step), _is_checked(step)
    distinct = dict.fromkeys(each for each in cited[:_MOST_CHECKED] if is_checked(each[0]))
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


def _is_checked(step: Step) -> Callable[[Citation], bool]:
    """Make the test of which citations to check. Beside source code, Markdown and HTML are not."""
    record, settings = step.view.record, step.view.roster.settings
    if settings.knowledge or any(agent.knowledge for agent in settings.agents):
        return lambda _: True
    given = [file.path.lower() for file in record.inherited]
    has_paged = any(source.unit for source in record.sources) or any(map(has_pages, given))
    if any(file.folder and file.path.lower().endswith(_CODE) for file in record.inherited):
        return lambda citation: has_paged and has_pages(citation.name)
    has_texts = any(path.endswith((".html", ".htm")) for path in given) or any(
        source.path.lower().endswith(_REPORTS) for source in record.sources
    )
    return lambda _: has_paged or has_texts


class _Reading:
    def __init__(self, step: Step) -> None:
        self._step, self._record, self._files = step, step.view.record, step.workspace().table
        self._shown: dict[str, set[int | None]] = {}
        """The pages of each file that an agent was shown. None is for one without, or for all."""
        for source in self._record.sources:
            self._shown.setdefault(source.path, set()).add(source.number)
        if any(t.briefed and GUIDE in t.briefed.briefings for t in self._record.tasks.values()):
            self._shown.setdefault(GUIDE, {None})
        known = {*self._shown, *self._files, *self._record.unread, *self._record.files_changed}
        self._known = [*filter(can_be_cited, known)]

    async def covers(self, citation: Citation) -> bool:
        if (citation.name.casefold(), citation.numbers) in self._taken_over:
            return True
        if paths := citation.among(self._known):
            return any([await self._has_read(path, citation) for path in paths])
        # It is no file of the run's, so it must have come up somewhere else.
        results = self._results(of_all_tools=citation.may_be_a_mention)
        return any(map(citation.is_named_in, [self._record.started.request, *results]))

    async def _has_read(self, path: str, citation: Citation) -> bool:
        if citation.may_be_a_mention or path in self._record.files_changed:
            return True
        shown = self._shown.get(path, set())
        if shown and {*citation.numbers} <= shown:
            return True
        if None in shown:
            return has_pages(path) and await self._has_those_pages(path, citation)
        if path in self._record.unread:  # an agent may say what it could not read
            return not (citation.numbers and citation.is_in_brackets)
        # Other tools, such as a sandbox, read in ways that are not known.
        is_named = not shown and any(map(citation.is_named_in, self._results()))
        return is_named and await self._has_those_pages(path, citation)

    async def _has_those_pages(self, path: str, citation: Citation) -> bool:
        from retinue.toolkit.documents.document import UnreadableDocument
        from retinue.toolkit.documents.reader import read_document

        if citation.numbers and has_pages(path) and (file := self._files.get(path)):
            with suppress(UnreadableDocument):  # a model that can see may have read it all the same
                content = await self._step.resources.blobs.fetch(file.digest)
                suffix = PurePath(path).suffix.lower()
                document = await in_thread(read_document, content, suffix, file.digest)
                return max(citation.numbers) <= (document.parts[-1].number or 0)
        return True

    @cached_property
    def _taken_over(self) -> set[tuple[str, tuple[int, ...]]]:
        """The citations of earlier turns, and of agents whose reading this run cannot see."""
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
        return {(c.name.casefold(), c.numbers) for text in texts for c in citations_in(text)}

    def _is_external(self, task: TaskRecord) -> bool:
        member = self._step.view.agents.get(task.agent)
        return bool(member and member.is_external)

    def _results(self, of_all_tools: bool = False) -> Iterator[str]:
        """Yield the arguments and the result of each call that succeeded."""
        for task in self._record.tasks.values():
            for call in task.calls.values():
                counts = call.name not in _WRITE and (of_all_tools or call.name not in _READ)
                if counts and call.started and call.outcome and not call.outcome.fault:
                    yield from (*map(str, call.arguments.values()), call.outcome.result)
