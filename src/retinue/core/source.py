"""The sources of the texts that an agent is shown."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

from retinue.core.text import some_of

Unit = Literal["page", "slide", "sheet"]


class Source(BaseModel, frozen=True):
    """A place in a file. As a text it is the form to cite, such as `[lease.pdf, page 3]`."""

    path: str
    """The file's path in the workspace, or in the knowledge folder."""
    unit: Unit | None = None
    number: int | None = None
    """Which page, slide or sheet, from 1."""
    title: str | None = None
    """A sheet's name."""
    line: int | None = None
    """The first line, counted from the start of the page, slide or sheet if there is one."""
    last_line: int | None = None

    @model_serializer(mode="wrap")
    def _without_blanks(self, fields_of: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in fields_of(self).items() if value is not None}

    def __str__(self) -> str:
        places = [self.path]
        if self.unit:
            places.append(f"{self.unit} {self.number}{f' ({self.title})' if self.title else ''}")
        if self.line and self.last_line not in (None, self.line):
            places.append(f"lines {self.line}-{self.last_line}")
        elif self.line:
            places.append(f"line {self.line}")
        return f"[{', '.join(places)}]"


@dataclass(frozen=True)
class Excerpt:
    """What a reading or a search gives a model, and what that text rests on."""

    text: str
    sources: list[Source] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    """The files that could not be read in full, each with why."""


def unread_note(unread: dict[str, str]) -> str:
    """What a model is told of the files that a search had to pass over."""
    named = some_of([f"{path} ({why})" for path, why in sorted(unread.items())])
    return f"[Not searched: {named}. Say so if the answer may depend on that.]" if unread else ""
