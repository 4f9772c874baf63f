"""Running a test on each kind of SQL store."""

import pytest
from postgres import postgres_server
from serving import new_database


@pytest.fixture(scope="module")
def postgres_address():
    with postgres_server() as url:
        yield url


@pytest.fixture
def postgres(postgres_address):
    return new_database(postgres_address)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "runs.sqlite"


@pytest.fixture(params=["file", "postgres"])
def store(request):
    return request.getfixturevalue(request.param)
