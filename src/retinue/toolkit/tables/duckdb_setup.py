"""A DuckDB that installs and loads no extension, and the quoting of its statements."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEGABYTES = 1024


def settings() -> dict[str, Any]:
    return {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_community_extensions": False,
        "allow_persistent_secrets": False,
        "temp_directory": "",  # fail at the memory limit, rather than fill the disk
        "threads": 2,
        "memory_limit": f"{MEGABYTES}MiB",
    }


def connect(path: str = ":memory:") -> "DuckDBPyConnection":
    """In this process and unconfined: for Retinue's own statements, never a model's."""
    import duckdb

    return duckdb.connect(path, config=settings())


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
