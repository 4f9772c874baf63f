"""Running a test on both engines.

On Temporal, two workers serve every agent. They run on the test's own loop, so that they can share
its script, but each has its own connections, files and fold of the journal, as on another machine.
"""

import itertools
from contextlib import AsyncExitStack

import psycopg
import pytest
from postgres import postgres_server

from retinue import Team
from retinue.engine.runs.runner import Runner
from retinue.storage.postgres.store import PostgresStore
from retinue.workers.worker import chosen, working
from scripts import services

on_both_engines = pytest.mark.usefixtures("engine")

_numbers = itertools.count()


def only_in_process(why):
    return pytest.mark.in_process(why)


def pytest_generate_tests(metafunc):
    if "engine" in metafunc.fixturenames:
        alone = metafunc.definition.get_closest_marker("in_process")
        metafunc.parametrize(
            "engine", ["langgraph", "temporal"][: 1 if alone else 2], indirect=True
        )


@pytest.fixture(scope="session")
def cluster_services():
    try:
        with services.temporal_server() as address, postgres_server() as url:
            yield address, url
    except services.Missing as missing:
        pytest.skip(str(missing))


@pytest.fixture
def cluster(cluster_services, monkeypatch):
    """Temporal, and an empty database. Gives its URL."""
    address, url = cluster_services
    name = f"cluster{next(_numbers)}"
    with psycopg.connect(f"{url}postgres", autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        monkeypatch.setenv("RETINUE_ENGINE", "temporal")
        monkeypatch.setenv("RETINUE_STORE", url + name)
        yield url + name
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def workers(cluster, monkeypatch, tmp_path):
    """Every team that the test builds runs on workers."""
    build, drive = Team.__init__, Runner._drive
    stores = [PostgresStore(cluster, tmp_path / f"worker{n}") for n in (1, 2)]

    async def drive_beside_workers(runner, session, options):
        async with AsyncExitStack() as at_work:
            for store in stores:
                agents = chosen(runner.roster, None)
                worker = working(runner.roster, store, agents, slots=100, drain=1)
                await at_work.enter_async_context(worker)
            return await drive(runner, session, options)

    monkeypatch.setattr(Team, "__init__", lambda *a, **k: build(*a, **k | {"store": cluster}))
    monkeypatch.setattr(Runner, "_drive", drive_beside_workers)


@pytest.fixture
def engine(request):
    if request.param == "temporal":
        request.getfixturevalue("workers")
    return request.param
