"""Rows as a pandas data frame, for notebooks."""

from importlib import import_module
from typing import Any

from retinue.core.errors import missing_extra


def data_frame(rows: list[dict[str, Any]], index: str) -> Any:
    try:
        pandas = import_module("pandas")
    except ImportError:
        raise missing_extra("A data frame", "notebook") from None
    return pandas.DataFrame(rows).set_index(index) if rows else pandas.DataFrame()
