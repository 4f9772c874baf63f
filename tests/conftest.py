import gc
import os
import signal

import pytest
from commands import ForkServer
from desk import wired
from provider import Provider

from retinue import ConfigError
from retinue.core import errors
from retinue.core.routing import Routing
from retinue.engine.runtime.scheduler import Scheduler
from retinue.routing.encoder import load_encoder

pytest_plugins = ["browsing", "engines", "stores", "vendors", "ways"]

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ |= {
    "LANGSMITH_TRACING": "false",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    """No test sees the developer's keys or runs, or depends on what another has logged."""
    for name in list(os.environ):
        if (
            name.startswith(("OPENAI_", "RETINUE_", "OTEL_", "TEMPORAL_"))
            and name != "RETINUE_CACHE"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("RETINUE_HOME", str(tmp_path / "home"))
    errors._log_once.cache_clear()


@pytest.fixture
def provider(monkeypatch):
    with Provider() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", server.key)
        monkeypatch.setenv("RETINUE_MODEL", "openai:test-model")
        yield server
    assert server.rejected == []


@pytest.fixture
def time_up(monkeypatch):
    """Brings every run's deadline forward to now, so that no test races a short one."""
    schedulers, build = [], Scheduler.__init__

    def build_and_keep(scheduler, *arguments):
        build(scheduler, *arguments)
        schedulers.append(scheduler)

    def time_up():
        for scheduler in schedulers:
            if scheduler.deadline:
                scheduler.deadline = scheduler.loop.time()
                scheduler._interrupt(scheduler._timers)

    monkeypatch.setattr(Scheduler, "__init__", build_and_keep)
    return time_up


@pytest.fixture(autouse=True, scope="module")
def short_collections():
    """A collection would otherwise go over every library and test, and pause for seconds."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def fork_server():
    with ForkServer() as server:
        yield server


@pytest.fixture
def retinue(fork_server, tmp_path):
    """The real command, in a process of its own."""

    def run(*arguments, stdin="", cwd=tmp_path):
        done = fork_server.run(arguments, stdin, cwd)
        assert "Traceback" not in done.err, done.err
        return done

    return run


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def run(request, provider):
    """Runs a request whose specialist gets these turns from the strict server."""

    def run(*turns, **settings):
        provider.script = {"billing": list(turns)}
        return wired(**settings).run(
            "My invoice is wrong", on_event=lambda _: None, tokens=request.param
        )

    return run


@pytest.fixture(scope="session")
def encoder():
    try:
        return load_encoder(Routing().embeddings)
    except (ConfigError, OSError) as error:
        pytest.skip(f"The default encoder cannot be downloaded: {error}")
