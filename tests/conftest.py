import os
import shutil
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The tests run on every core already.

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def missing(what):
    """Skip for want of `what`, except in CI, which must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings beside the checkout."""
    return SHARED_DATA if SHARED_DATA.is_dir() else missing("../shared/data")


@pytest.fixture(scope="session")
def program():
    """A function that gives the path of a system program."""
    return lambda name: shutil.which(name) or missing(f"the program {name}")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser_page(request, program):
    """One page for a module's tests, in each system browser, which prefers the dark theme."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    path = program({"chromium": "chromium", "firefox": "firefox-esr"}[request.param])
    with sync_playwright() as playwright:
        if request.param == "chromium":
            browser = playwright.chromium.launch(executable_path=path)
        else:  # This channel drives an unpatched Firefox, over WebDriver BiDi. It cannot follow Back to a cached page.
            prefs = {
                "layout.css.prefers-color-scheme.content-override": 0,
                "browser.sessionhistory.max_total_viewers": 0,
            }
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path, firefox_user_prefs=prefs)
        yield browser.new_page(color_scheme="dark", timezone_id="UTC")
        browser.close()


@pytest.fixture
def open_page(browser_page):
    """A function that shows an address. The test fails if the page raises, is too wide, or asks another place."""
    page, faults, places = browser_page, [], []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: "Content Security" in message.text.replace("-", " ") and faults.append(message.text),
        "request": lambda request: request.url.startswith((*places, "data:")) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def show(url, width=360):
        places.append(url)
        page.set_viewport_size({"width": width, "height": 740})
        page.goto(url)
        return page

    yield show
    overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    page.goto("about:blank")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert faults == []
    assert overflow <= 0
