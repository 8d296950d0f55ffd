"""The review page in a real Chromium, which must be on the PATH."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def opened(path):
    """Fails if the page raises an error, or asks for anything but itself."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    faults = []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as browser,
    ):
        page = browser.new_page(viewport={"width": 1440, "height": 860}, offline=True)
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r.url),
        )
        page.goto(path.as_uri())
        yield page
    assert not faults


def choose(page, taxon):
    page.wait_for_selector("#picker[open]")
    page.keyboard.type(taxon)
    page.keyboard.press("Enter")


def save(page, path):
    with page.expect_download() as download:
        page.keyboard.press("Control+s")
    download.value.save_as(path)
    return path


def counts_on(page):
    rows = page.evaluate(
        "[...document.querySelectorAll('#counts tr')].map(r => [...r.cells].map(c => "
        "c.textContent))"
    )
    return {taxon: int(count) for taxon, count, _ in rows}
