"""A PostgreSQL server of the tests' own."""

import contextlib

import pytest

from scripts import services


@contextlib.contextmanager
def postgres_server():
    """Yields the URL of a database, but for its name."""
    try:
        with services.postgres_server() as url:
            yield url
    except services.Missing as missing:
        pytest.skip(str(missing))
