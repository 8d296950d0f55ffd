"""A running app, and a person who uses it."""

import http.client
import json
import queue
import re
import threading
import time
from unittest import mock
from urllib.parse import urlsplit

import uvicorn

from pollen_jax.app.events import Ended
from pollen_jax.app.jobs import Jobs
from pollen_jax.app.server import serve
from pollen_jax.app.step_runner import StepRunner
from pollen_jax.laboratory.folder import Laboratory
from tests.browser import FAULTS_OF_LAYOUT, ReviewPage, serious_findings
from tests.helpers import start


class _Client:
    def __init__(self, folder, address):
        self.folder, self.address, self.host = folder, address, urlsplit(address).netloc

    def __enter__(self):
        return self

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

    def do(self, name, /, **form):
        status, said = self.ask(f"do/{name}", form)
        assert status == 200, said

    def id_of(self, name):
        return Laboratory(self.folder).samples.called([name])[0].id

    def last_job(self):
        return Jobs(self.folder / "jobs").all[-1]

    def finished(self, state="done"):
        """Waits for the last job."""
        until(lambda: 'class="job running' not in self.ask("jobs")[1])
        job = self.last_job()
        assert job.status().state == state, (job.status(), (job.path / "log.txt").read_text())
        return job.status()


class App(_Client):
    """The command, in a process of its own."""

    def __init__(self, folder):
        self.process = start("app", folder, "--no-browser")
        printed = (re.match(r"http://\S+", line) for line in self.process.stdout)
        address = next((found[0] for found in printed if found), None)
        assert address, self.process.stderr.read()
        super().__init__(folder, address)

    def __exit__(self, *_):
        assert "Traceback" not in self.kill()

    def kill(self):
        """Returns what it has written to standard error."""
        self.process.kill()
        return self.process.communicate()[1] if not self.process.stderr.closed else ""


class ThreadedApp(_Client):
    """The same server in a thread of this process, which saves seconds of imports."""

    def __init__(self, folder):
        addresses, servers, self.errors = queue.Queue(), queue.Queue(), []
        make_server = uvicorn.Server

        def watched_server(config):
            application = config.app

            async def noting_errors(scope, receive, send):
                try:
                    await application(scope, receive, send)
                except Exception as error:
                    self.errors.append(error)
                    raise

            config.app = noting_errors
            servers.put(server := make_server(config))
            return server

        with mock.patch.object(uvicorn, "Server", watched_server):
            arguments = folder, 0, False, addresses.put
            self.thread = threading.Thread(target=serve, args=arguments, daemon=True)
            self.thread.start()
            self.server = servers.get(timeout=60)
        super().__init__(folder, addresses.get())

    def __exit__(self, *_):
        self.server.should_exit = True
        self.thread.join()
        assert not self.errors


def until(condition, seconds=900):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def run_in_this_process(job):
    """In place of `Job.start`, since a job's own process takes seconds to import and compile."""
    runner = StepRunner(job.path.parent.parent)
    for step in job.steps:
        job.record(runner.run(step))
    job.record(Ended(state="done"))


class Person:
    """Uses the keyboard alone."""

    def __init__(self, browser, app):
        self.app, self.tab, self.actions = app, browser.new_page(), 0
        # Playwright catches file dialogues only some time after the first listener is added, and a
        # key pressed straight after `expect_file_chooser` can come sooner.
        self.tab.on("filechooser", lambda _: None)
        self.tab.goto(app.address)

    def reach(self, target):
        """Each time is one of the person's `actions`."""
        self.actions += 1
        target.wait_for()
        for _ in range(300):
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

    def refused(self, text, within="body"):
        """Why a button does nothing."""
        self.reach(self.control(text, within))
        self.tab.keyboard.press("Enter")
        return self.tab.inner_text(".refusal")

    def unfold(self, text):
        self.reach(self.tab.locator("summary", has_text=text))
        self.tab.keyboard.press("Enter")

    def field(self, label, within="body"):
        return self.tab.locator(within).get_by_label(re.compile(f"^{re.escape(label)}")).first

    def type(self, label, text, within="body"):
        """In place of what it holds. Any cell is saved or refused before this returns."""
        self.reach(self.field(label, within))
        self.tab.keyboard.press("Control+a")
        self.tab.keyboard.type(text) if text else self.tab.keyboard.press("Delete")
        self.tab.keyboard.press("Tab")
        return self.status()

    def paste(self, label, text):
        self.tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.tab.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.reach(self.field(label))
        self.tab.keyboard.press("Control+v")
        self.tab.wait_for_selector("#typed:not(:empty), .refusal")
        return self.status()

    def status(self):
        self.tab.wait_for_selector("#typed:not(:text-is('Saving…'))", state="attached")
        return self.tab.text_content("#typed")

    def pick(self, text, files, within="body"):
        self.reach(self.control(text, within))
        with self.tab.expect_file_chooser() as chooser:
            self.tab.keyboard.press("Enter")
        chooser.value.set_files(files)

    def add_folder(self, folder, within="#add"):
        with self.tab.expect_navigation(timeout=120_000):
            self.pick("Add a folder…", folder, within)

    def states(self):
        """Of the samples on the first screen, in order."""
        self.go("samples")
        rows = self.tab.locator("tr[data-sample]").all()
        return {r.get_attribute("data-sample"): r.locator(".state").inner_text() for r in rows}

    def text(self, selector="main"):
        return " ".join(self.tab.inner_text(selector).split())

    def looks(self):
        """The screen is fit for everyone, and names no option of a command."""
        assert serious_findings(self.tab) == self.tab.evaluate(FAULTS_OF_LAYOUT) == []
        assert not re.search(r"(^|\s)--[a-z]|`", self.tab.text_content("body"))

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
