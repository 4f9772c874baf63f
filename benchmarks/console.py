"""Times the console and the trace page in Chromium, and takes the README's picture.

python benchmarks/console.py [--runs 20000] [--subtasks 10000] [--picture docs/console.png]

Each repeat starts a new server process and a new browser profile, so that nothing is cached.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import sync_playwright

from retinue import Plan
from retinue.core.record import RunRecord
from retinue.core.threads import wait_for
from retinue.core.views import as_summary
from retinue.testing import call

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from browsing import launched  # noqa: E402
from desk import desk  # noqa: E402
from serving import ServerProcess, served  # noqa: E402
from shop import shop  # noqa: E402

TEAM_FILE = """
model: openai:unused
store: runs.sqlite
agents:
  - {name: billing, description: Invoices}
  - {name: tech, description: Bugs}
"""


def fill_store(path, runs, subtasks):
    """One wide run, and then copies of a real run of two model calls and a tool call."""

    def turn(seen):
        is_first = seen.task == "root" and seen.last.startswith("My invoice")
        return call("refund", order=7) if is_first else f"Result of {seen.task}."

    limits = {"subtasks": subtasks, "model_calls": 2 * subtasks, "tokens": 10**9}
    team, _ = desk(turn, limits=limits, store=path)
    plan = Plan.parallel(*[("tech", "Work")] * (subtasks - 1), synthesis=("billing", "Join"))
    assert team.run("Go", id="wide", plan=plan).status == "done"
    sample = team.events(team.run("My invoice").id)
    for number in range(runs - 2):
        id = f"run-{number}"
        journal = [e.model_copy(update={"run": id, "time": e.time + number / 1e3}) for e in sample]
        journal[0].thread, journal[0].request = id, f"My invoice {number} is wrong"
        wait_for(team._runner.store.append(id, journal, as_summary(RunRecord.of(journal))))
    return team


def measure(browser, folder, trace, subtasks, seconds):
    def timed(what, action, *signs):
        began = time.perf_counter()
        action()
        for name, sign in zip(what.split(", "), signs, strict=True):
            page.wait_for_function("sign => document.querySelector(sign)", arg=sign)
            page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
            seconds[name].append(time.perf_counter() - began)

    def search(text):
        return lambda: page.locator("[type=search]").first.fill(text)

    with ServerProcess("--team", "team.yaml", cwd=folder, env={"OPENAI_API_KEY": "x"}) as server:
        page = browser.new_page()
        listing = f"{server.url}/#/runs"
        timed("list, list with figures", lambda: page.goto(listing), ".runs a", "#figures table")
        timed("search of the list", search("invoice 1234 is"), ".runs a[href$='run-1234']")
        page.close()
        page = browser.new_page()
        timed("wide run", lambda: page.goto(f"{listing}/wide"), ".run:has(.task) .entry")
        timed("its first search", search(f"of tech-{subtasks - 2}."), "mark.current")
        page.close()
    page = browser.new_page()
    timed("its trace page", lambda: page.goto(trace.as_uri()), ".run:has(.task) .entry")
    page.close()


def take_picture(browser, folder, path):
    with served(shop(folder / "shop.sqlite", pace=0.08)) as server:
        run = server.client.run("My lamp arrived broken. Make it right, and where is order 57?")
        server.client.resume(run.id, {"decision": "yes", "arguments": {"dollars": 49}})
        page = browser.new_page(viewport={"width": 1280, "height": 860}, device_scale_factor=1.5)
        page.goto(f"{server.url}/#/runs/{run.id}")
        page.click(".task:has-text('refund')")
        page.wait_for_selector(".entry.question")
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=path, full_page=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--subtasks", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--picture", help="Only take the picture, into this file.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, browser, seconds = Path(name), launched(playwright), defaultdict(list)
        if options.picture:
            sys.exit(take_picture(browser, folder, options.picture))
        (folder / "team.yaml").write_text(TEAM_FILE)
        team = fill_store(folder / "runs.sqlite", options.runs, options.subtasks)
        (trace := folder / "trace.html").write_text(team.trace("wide").html(), "utf-8")
        for _ in range(options.repeats):
            measure(browser, folder, trace, options.subtasks, seconds)
        for what, times in seconds.items():
            print(f"{what}: {statistics.median(times):.2f} s ({min(times):.2f}-{max(times):.2f})")
        print(f"The trace page has {trace.stat().st_size / 1e6:.1f} MB.")
