"""Serving a working folder on the loopback address."""

import contextlib
import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path

import uvicorn

from pollen_jax.app.guard import Guard
from pollen_jax.app.routes import application
from pollen_jax.app.state import AppState
from pollen_jax.errors import InputError
from pollen_jax.files import locked


def serve(root: Path, port: int, opens_browser: bool, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C. Port 0 is any free one. `announce` gets the address once it can be opened."""
    if not 0 <= port < 1 << 16:
        raise InputError(f"--port {port}: a port lies between 1 and 65535.")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used ({error}). Leave out --port.") from error
    # Without this, each small answer on a kept connection waits some 40 ms to be sent.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener, locked(root, ".app.lock"):
        state, token, port = AppState(root), secrets.token_urlsafe(24), listener.getsockname()[1]
        state.jobs.resume_interrupted()
        stopped = threading.Event()
        threading.Thread(target=state.sweep, args=[stopped], daemon=True).start()
        app = Guard(application(state, token), port, token)
        config = uvicorn.Config(
            app,
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=3,
        )
        announce(address := f"http://127.0.0.1:{port}/{token}/")
        with _in_browser(address, state.lab.root) if opens_browser else contextlib.nullcontext():
            uvicorn.Server(config).run([listener])
        stopped.set()


@contextlib.contextmanager
def _in_browser(address: str, folder: Path) -> Iterator[None]:
    """Through a file that only this user can read, since a command line is for all to see."""
    handle, name = tempfile.mkstemp(".html", "open-the-app-", folder)
    with os.fdopen(handle, "w", encoding="utf-8") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">')
    threading.Thread(target=webbrowser.open, args=[Path(name).as_uri()], daemon=True).start()
    try:
        yield
    finally:
        Path(name).unlink(missing_ok=True)
