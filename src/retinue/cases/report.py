"""A test's results, and how they show themselves."""

from typing import Any

from retinue.cases.results import Results
from retinue.cases.showing import as_html, as_junit, as_text
from retinue.core.frames import data_frame


class Report(Results, frozen=True):
    """It is true if every case passed, so a test can be `assert team.test(cases)`."""

    def junit(self) -> str:
        """The report as JUnit XML."""
        return as_junit(self)

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each case."""
        return data_frame([case.model_dump() for case in self.cases], "request")

    def __bool__(self) -> bool:
        return not self.failed

    def __str__(self) -> str:
        return as_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return as_html(self)
