"""A document's text in its parts, and the limits on a document."""

from dataclasses import dataclass, field

from retinue.core.source import Source, Unit
from retinue.core.text import count, some_of

MAX_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_PARTS = 2_000
MAX_CELLS = 1_000_000
MAX_CHARACTERS = 20_000_000
MAX_SECONDS = 120
MAX_MEMORY_BYTES = 4 * 1024**3

READ_AT_ONCE = 10_000  # characters


class UnreadableDocument(Exception):
    """Its message says why, in words that can follow the file's name and a colon."""


class NoText(UnreadableDocument):
    """The document is sound, so a model that can see may yet make something of it."""


@dataclass(frozen=True)
class Part:
    """A page, a slide or a sheet, as Markdown; or all of a document that has none."""

    text: str
    number: int | None = None
    title: str | None = None


@dataclass(frozen=True)
class Document:
    unit: Unit | None
    parts: list[Part]
    scanned: list[int] = field(default_factory=list)
    """The pages that have a picture and no text."""

    @property
    def characters(self) -> int:
        return sum(len(part.text) for part in self.parts)

    @property
    def extent(self) -> str:
        if self.unit:
            return count(self.parts[-1].number or 0, self.unit)
        return count(self.parts[0].text.rstrip().count("\n") + 1, "line")

    @property
    def gaps(self) -> str:
        """What its text lacks, if anything."""
        pages = some_of([str(number) for number in self.scanned], 10)
        return f"no text on page {pages}, which may be scanned" if pages else ""

    def within_limits(self) -> "Document":
        if self.characters > MAX_CHARACTERS:
            raise UnreadableDocument(f"it has over {MAX_CHARACTERS:,} characters; split it")
        return self

    def source(self, path: str, part: Part, line: int | None = None) -> Source:
        """It names the line only where the part alone would not lead a reader to it."""
        line = line if not self.unit or len(part.text) > READ_AT_ONCE else None
        return Source(path=path, unit=self.unit, number=part.number, title=part.title, line=line)
