"""Times the trace page at 2,000 tasks in Chromium, and takes the README's picture.

python benchmarks/viewer.py [PICTURE.png]
"""

import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from retinue import Plan

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from desk import desk
from mishap import REQUEST, mishap


def timed(page, what, action):
    started = time.perf_counter()
    action()
    page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
    print(f"{what}: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    team, _ = desk(
        lambda seen: f"Result of {seen.task}.", limits={"subtasks": 2000, "model_calls": 2000}
    )
    run = team.run(
        "Go", plan=Plan.parallel(*[("tech", "Work")] * 1999, synthesis=("billing", "Join"))
    )
    large = team.trace(run.id).html()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 600})
        timed(page, f"open {len(large) / 1e6:.1f} MB", lambda: page.set_content(large))
        timed(page, "next task", lambda: page.keyboard.press("j"))
        timed(page, "search", lambda: page.fill("#search", "of tech-1998."))
        if sys.argv[1:]:
            team = mishap(pace=0.25)
            page = browser.new_page(
                viewport={"width": 1360, "height": 580}, device_scale_factor=1.5
            )
            page.set_content(team.trace(team.run(REQUEST).id).html())
            page.keyboard.press("j")
            page.screenshot(path=sys.argv[1])
