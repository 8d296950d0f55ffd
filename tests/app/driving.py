"""The app in a process of its own, and a person who uses it."""

import http.client
import json
import re
import time
from urllib.parse import urlsplit

from pollen_jax.app.jobs import Jobs
from tests.browser import ReviewPage
from tests.helpers import start


class App:
    def __init__(self, folder):
        self.folder, self.process = folder, start("app", folder, "--no-browser")
        printed = (re.match(r"http://\S+", line) for line in self.process.stdout)
        self.address = next((found[0] for found in printed if found), None)
        assert self.address, self.process.stderr.read()
        self.host = urlsplit(self.address).netloc

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert "Traceback" not in self.kill()

    def kill(self):
        """Returns what it has written to standard error."""
        self.process.kill()
        return self.process.communicate()[1] if not self.process.stderr.closed else ""

    def ask(self, path, body=None, method=None, **headers):
        """The status and the body. A `path` that begins with / has no token put before it."""
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        path = path if path.startswith("/") else urlsplit(self.address).path + path
        connection = http.client.HTTPConnection(self.host)
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")

    def submit(self, name, **form):
        assert self.ask(f"jobs/{name}", form) == (200, "null")

    def last_job(self):
        return Jobs(self.folder / "jobs").all[-1]

    def finished(self, state="done"):
        """Waits for the last job."""
        until(lambda: 'class="job running"' not in self.ask("jobs")[1])
        job = self.last_job()
        assert job.status().state == state, (job.status(), (job.path / "log.txt").read_text())
        return job.status()


def until(condition, seconds=900):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


class Person:
    """Uses the keyboard alone."""

    def __init__(self, browser, app):
        self.app, self.tab = app, browser.new_page()
        # Playwright catches file dialogues only some time after the first listener is added, and a
        # key pressed straight after `expect_file_chooser` can come sooner.
        self.tab.on("filechooser", lambda _: None)
        self.tab.goto(app.address)

    def reach(self, target):
        target.wait_for()
        for _ in range(150):
            if target.evaluate("element => element === document.activeElement"):
                return
            self.tab.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}.")

    def control(self, text, within="body"):
        scope = self.tab.locator(within)
        button, link = (scope.get_by_role(r, name=text, exact=True) for r in ("button", "link"))
        return button.or_(link).first

    def use(self, text, within="body"):
        """A button or link that leads to a page, or loads this one anew."""
        self.reach(self.control(text, within))
        with self.tab.expect_navigation():
            self.tab.keyboard.press("Enter")

    def go(self, screen):
        self.tab.goto(self.app.address + screen)

    def type(self, label, text):
        self.reach(self.tab.get_by_label(label).first)
        self.tab.keyboard.type(text)
        self.tab.keyboard.press("Tab")

    def add_folder(self, name, folder):
        self.reach(self.control("Add a folder…", f"#{name}"))
        with self.tab.expect_file_chooser() as chooser:
            self.tab.keyboard.press("Enter")
        with self.tab.expect_navigation(timeout=120_000):
            chooser.value.set_files(folder)

    def waits(self, state="done"):
        """Until the page itself shows that the job has ended. Returns what it says."""
        self.app.finished(state)
        said = self.tab.inner_text(f"#job-{self.app.last_job().number}.{state}")
        self.tab.wait_for_load_state()  # The page has loaded anew, and buttons need its scripts.
        return said

    def review(self):
        return ReviewPage(None, tab=self.tab)

    def download(self, text, path):
        self.reach(self.control(text))
        with self.tab.expect_download() as download:
            self.tab.keyboard.press("Enter")
        download.value.save_as(path)
        return path
