"""Keeping other users of this machine, and other sites in this browser, out of the app.

The token is the first part of every address. A cookie would also go to any other port's server.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self.app, self.token = app, token.encode()
        self.hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        cause = self._refusal(scope)
        await (PlainTextResponse(cause, 403) if cause else self.app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> str:
        headers = Headers(scope=scope)
        if (host := headers.get("host")) not in self.hosts:
            return "pollen-jax answers only at the address that it has printed."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "pollen-jax takes no request from another site."
        if not secrets.compare_digest(scope["path"].lstrip("/").split("/")[0].encode(), self.token):
            return "Open the whole address that pollen-jax has printed. It is new at each start."
        return ""
