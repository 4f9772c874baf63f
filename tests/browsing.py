"""Chromium, and pages that fail their test on any script error or foreign request."""

import shutil

import pytest

HOSTILE = '</script><img src=x onerror="window.hacked=1"><!-- {data} $1'
PHONE, DESK = {"width": 390, "height": 844}, {"width": 1280, "height": 800}


def launched(playwright):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    flags = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
    return playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield launched(playwright)


@pytest.fixture
def new_page(browser):
    """Each page has storage of its own, as another person's would."""
    contexts, troubles = [], []

    def hear(message):
        if not message.text.startswith("Failed to load resource"):  # a refusal, or a restart
            troubles.append(message.text)

    def check(request):
        if not request.url.startswith(("file:", "data:", "blob:", "http://127.0.0.1:")):
            troubles.append(request.url)

    def new_page(viewport=DESK, **options):
        contexts.append(browser.new_context(viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", hear)
        page.on("request", check)
        return page

    yield new_page
    for context in contexts:
        context.close()
    assert troubles == []


def check_accessible(page):
    """Axe finds nothing serious, and the page is no wider than its window."""
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response
    serious = [each for each in found["violations"] if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"][:200]) for each in serious] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
