"""Pages in a real Chromium, which must be on the PATH."""

import contextlib
import shutil
from pathlib import Path

import pytest

# What is cut off at the window's edge or by its own box, and text under 12 pixels.
FAULTS_OF_LAYOUT = """() => [...document.querySelectorAll('body *')].filter((e) => {
  if (!e.checkVisibility() || e.closest('#sheet, #taxa-holder, .panel, .scrolls')) return false;
  const box = e.getBoundingClientRect();
  const hasText = [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  const isFixed = getComputedStyle(document.body).overflow === 'hidden';
  return box.right > innerWidth + 1 || (isFixed && box.bottom > innerHeight + 1)
    || (hasText && parseFloat(getComputedStyle(e).fontSize) < 12)
    || (e.matches('button') && e.scrollWidth > e.clientWidth + 1);
}).map((e) => e.id || e.outerHTML.slice(0, 80))"""
# Whether the page has stored every decision, and so would not warn against leaving.
MAY_LEAVE = "dispatchEvent(new Event('beforeunload', { cancelable: true }))"


@contextlib.contextmanager
def launched():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with (
        api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as browser,
    ):
        yield browser


def serious_findings(page):
    """By axe-core."""
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    return [
        (v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] in ("serious", "critical")
    ]


class ReviewPage:
    """A tab with a review, on disk or in the app."""

    def __init__(self, browser, address=None, tab=None):
        self.tab, self.presses = tab or browser.new_page(), 0
        if address:
            self.tab.goto(address.as_uri() if isinstance(address, Path) else address)
        self.tab.wait_for_selector("body[data-ready]")

    def reload(self):
        """Not while the page would warn against leaving, a warning that Playwright passes over."""
        self.tab.wait_for_function(f"() => {MAY_LEAVE}", polling=20)
        self.tab.reload()
        self.tab.wait_for_selector("body[data-ready]")

    def press(self, *keys):
        self.presses += len(keys)
        for key in keys:
            self.tab.keyboard.press(key)

    def text(self, selector):
        return self.tab.text_content(selector)

    def shows(self, selector, text):
        self.tab.wait_for_selector(f'{selector}:has-text("{text}")', timeout=10_000)

    def open(self, name):
        self.tab.dispatch_event(f'nav tr[data-list="{name}"]', "click")

    def select(self, card):
        self.press("Escape", *["ArrowLeft"] * 12, *["ArrowRight"] * card)

    def choose(self, taxon):
        self.tab.wait_for_selector("#picker[open]")
        self.tab.keyboard.type(taxon)
        self.press("Enter")

    def answer(self, text):
        self.tab.click(f'#question[open] button:has-text("{text}")')

    def window(self):
        """Of the image, once its picture is shown."""
        self.tab.evaluate("new Promise(requestAnimationFrame)")
        slide = self.tab.wait_for_selector("#slide[data-picture=whole]")
        return [float(edge) for edge in slide.get_attribute("data-window").split(",")]

    def on_screen(self, x, y):
        (left, top, right, _), box = self.window(), self.tab.locator("#slide").bounding_box()
        zoom = box["width"] / (right - left)
        return box["x"] + (x - left) * zoom, box["y"] + (y - top) * zoom

    def click(self, x, y):
        self.tab.mouse.click(*self.on_screen(x, y))

    def drag(self, x1, y1, x2, y2, button="left"):
        start, end = self.on_screen(x1, y1), self.on_screen(x2, y2)
        self.tab.mouse.move(*start)
        self.tab.mouse.down(button=button)
        self.tab.mouse.move(*end, steps=2)
        self.tab.mouse.up(button=button)

    def save(self, path):
        with self.tab.expect_download() as download:
            self.press("Control+s")
        download.value.save_as(path)
        return path

    def load(self, path):
        self.tab.evaluate("document.querySelector('#notice').textContent = ''")
        self.tab.set_input_files("#file", path)
        self.tab.wait_for_selector("#notice:not(:empty), #question[open]")

    def reviewed(self):
        return int(self.text("#progress").split()[0])

    def counts(self):
        """(sample, taxon) → grains, without zeros."""
        self.tab.evaluate("document.querySelector('#tab-counts').click()")
        (_, *samples), *rows, _ = self.tab.evaluate(
            "[...document.querySelectorAll('.matrix tr')].map((row) => [...row.cells].map("
            "(cell) => (cell.querySelector('b') ?? cell).textContent))"
        )
        self.tab.evaluate("document.querySelector('#tab-grains').click()")
        return {
            (sample, taxon): int(count)
            for taxon, *counts in rows
            for sample, count in zip(samples, counts, strict=True)
            if int(count)
        }
