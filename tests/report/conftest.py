import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("PCDET_TEST_BROWSER") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip("There is no Chromium. Install it, or name it in PCDET_TEST_BROWSER.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def open_page(browser):
    """Opens a file with the network off. The test fails on any error in the console, and on any request."""
    problems, context = [], browser.new_context(offline=True, viewport={"width": 1000, "height": 800})
    context.set_default_timeout(120_000)

    def open_page(path):
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request.url),
        )
        page.goto(path.as_uri())
        page.locator("#stage").scroll_into_view_if_needed()
        page.wait_for_selector("#stage canvas")
        return page

    yield open_page
    context.close()
    assert problems == []
