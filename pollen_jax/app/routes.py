"""The addresses of the app. Each passes a request on, and holds no rule of its own."""

import base64
import datetime
import io
import json
import tempfile
import zipfile
from collections.abc import Awaitable, Callable
from pathlib import Path, PurePath
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Mount, Route

from pollen_jax.app import job_specs, screens, thumbnails, uploads
from pollen_jax.app.actions import ACTIONS
from pollen_jax.app.cells import Cells, save_cells
from pollen_jax.app.served_review import ServedReview
from pollen_jax.app.state import AppState
from pollen_jax.app.words import for_app
from pollen_jax.errors import InputError, explained
from pollen_jax.files import escaped, lies_in
from pollen_jax.laboratory import backup, issuing
from pollen_jax.laboratory.folder import EXAMPLE_FOLDERS
from pollen_jax.laboratory.revisions import PAGE as REPORT_PAGE
from pollen_jax.review.decisions import Decisions, fault_in
from pollen_jax.review.offline_page import PAGE

MOST_BODY_BYTES = 200 << 20  # An upload may be larger.
STATIC = {
    file.name: file
    for folder in (PAGE, Path(__file__).with_name("static"))
    for file in folder.iterdir()
    if file.suffix in (".js", ".css")
}
# Windows takes these from its registry, where other programs may have changed them.
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_AS_A_PAGE = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
}
_STATUSES: dict[type, int] = {PermissionError: 403, FileNotFoundError: 404}
_FORM = TypeAdapter(dict[str, str])


class _GuidanceRequest(BaseModel):
    further: bool = False
    may_draw: bool = True


class _PictureRequest(BaseModel):
    image: int
    layer: int
    x1: int
    y1: int
    x2: int
    y2: int
    scale: float


def application(state: AppState, token: str) -> Starlette:
    pages, review, files = _Pages(state), _Review(state), _Files(state)
    routes = [
        Route("/", lambda _: RedirectResponse("samples")),
        Route("/static/{name}", pages.static),
        Route("/jobs", lambda _: HTMLResponse(screens.jobs_panel(state))),
        Route("/jobs/{number:int}/{verb}", _with_body(pages.control), methods=["POST"]),
        Route("/jobs/{name}", _with_body(pages.submit), methods=["POST"]),
        Route("/do/{name}", _with_body(pages.act), methods=["POST"]),
        Route("/cells", _with_body(pages.save), methods=["POST"]),
        Route("/grains", review.grains),
        Route("/guidance", review.guidance),
        Route("/picture", review.picture),
        Route("/decisions", review.news),
        Route("/decisions", _with_body(review.decide), methods=["POST"]),
        Route("/upload", files.upload, methods=["PUT"]),
        Route("/micrometer", files.micrometer, methods=["PUT"]),
        Route("/restore", files.restore, methods=["PUT"]),
        Route("/backup", files.backup),
        Route("/thumbnail", files.thumbnail),
        Route("/preview", files.preview),
        Route("/issued/{folder}/{name}", files.issued),
        Route("/tables/{id}/{name}", files.table),
        Route("/files/{name:path}", files.of_a_command),
        Route("/{name}", pages.screen),
    ]

    def refusal(_: Request, error: Exception) -> Response:
        text = (
            f"The request is wrong: {fault_in(error)}."
            if isinstance(error, ValidationError)
            else for_app(explained(error), state.lab.root)
        )
        status = _STATUSES.get(type(error), 400)
        return PlainTextResponse(text.encode(errors="backslashreplace"), status)

    refused = (InputError, OSError, ValidationError, ClientDisconnect)
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        exception_handlers=dict.fromkeys(refused, refusal),
    )


class _Endpoints:
    def __init__(self, state: AppState) -> None:
        self.state, self.lab = state, state.lab


class _Pages(_Endpoints):
    def screen(self, request: Request) -> Response:
        name, query = request.path_params["name"], dict(request.query_params)
        return HTMLResponse(screens.screen(self.state, name, query))

    def static(self, request: Request) -> Response:
        if not (file := STATIC.get(request.path_params["name"])):
            raise FileNotFoundError("There is no such file.")
        return Response(file.read_bytes(), media_type=_TYPES[file.suffix])

    def submit(self, request: Request, body: bytes) -> None:
        job_specs.submit(self.state, request.path_params["name"], _FORM.validate_json(body))

    def control(self, request: Request, _: bytes) -> None:
        jobs, (number, verb) = self.state.jobs, request.path_params.values()
        with jobs.lock:
            if not (job := next((job for job in jobs.all if job.number == number), None)):
                raise FileNotFoundError("There is no such job.")
            job.control(verb)

    def act(self, request: Request, body: bytes) -> object:
        if not (action := ACTIONS.get(request.path_params["name"])):
            raise FileNotFoundError("There is no such form.")
        return action(self.state, _FORM.validate_json(body))

    def save(self, _: Request, body: bytes) -> list[dict[str, str]]:
        return [dict(a) for a in save_cells(self.state, Cells.model_validate_json(body).cells)]


class _Review(_Endpoints):
    def _opened(self, request: Request) -> ServedReview:
        query = request.query_params
        review = self.state.review(query.get("sample", ""), "second" in query)
        if query.get("version", review.version) != review.version:
            raise InputError(
                "The sample has a newer count, or its taxa new names. Reload this page."
            )
        return review

    def grains(self, request: Request) -> Response:
        return _json(self._opened(request).page_data(lambda text: for_app(text, self.lab.root)))

    def guidance(self, request: Request) -> Response:
        asked = _GuidanceRequest.model_validate(dict(request.query_params))
        return _json(self._opened(request).guidance(asked.further, asked.may_draw))

    def picture(self, request: Request) -> Response:
        asked = _PictureRequest.model_validate(dict(request.query_params))
        window = asked.x1, asked.y1, asked.x2, asked.y2
        jpeg = self._opened(request).picture(asked.image, asked.layer, window, asked.scale)
        return Response(jpeg, media_type="image/jpeg")

    def news(self, request: Request) -> Response:
        start = TypeAdapter(int).validate_python(request.query_params.get("from", 0))
        return _json([decision.as_json() for decision in self._opened(request).decisions(start)])

    def decide(self, request: Request, body: bytes) -> None:
        self._opened(request).decide(Decisions.model_validate_json(body).decisions)
        self.state.reopened.add(request.query_params["sample"])


class _Files(_Endpoints):
    async def _receive(self, request: Request, path: Path) -> None:
        size = int(request.headers.get("content-length", 0))
        await uploads.receive(self.lab.root, path, size, request.stream())

    async def upload(self, request: Request) -> Response:
        name = request.query_params.get("path", "")
        if id_ := request.query_params.get("sample"):
            sample = await run_in_threadpool(self.lab.samples.get, id_)
            path = self.lab.inside(f"samples/{sample.path.name}/{name}", "samples")
        elif (path := self.lab.inside(name, *EXAMPLE_FOLDERS)).parent == self.lab.root:
            raise InputError("The file has no name.")
        await self._receive(request, path)
        return JSONResponse(None)

    async def micrometer(self, request: Request) -> Response:
        suffix = PurePath(request.query_params.get("name", "")).suffix
        with tempfile.TemporaryDirectory() as folder:
            await self._receive(request, path := Path(folder) / f"photograph{suffix[:10]}")
            try:
                jpeg, size = await run_in_threadpool(thumbnails.overview, path, thumbnails.LARGE)
            except InputError as error:
                raise InputError(str(error).replace(str(path), "The photograph")) from error
        return JSONResponse({"jpeg": base64.b64encode(jpeg).decode(), "size": size})

    async def restore(self, request: Request) -> Response:
        if not backup.is_unused(self.lab.root):
            raise InputError("This working folder is in use. Start the app in a new one.")
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.lab.root) as folder:
            await self._receive(request, path := Path(folder) / "backup.zip")
            try:
                await run_in_threadpool(backup.restore, path, self.lab.root)
            except InputError as error:
                raise InputError(str(error).replace(str(path), "That file")) from error
        return JSONResponse(None)

    def backup(self, _: Request) -> Response:
        if self.state.jobs.running():
            raise InputError("A job is changing the folder. Make the backup when it has ended.")
        chunks = backup.backup_chunks(self.lab, backup.Manifest())
        name = f"pollen-backup-{datetime.date.today()}.zip"
        return StreamingResponse(chunks, headers=_attached(name), media_type="application/zip")

    def thumbnail(self, request: Request) -> Response:
        query = request.query_params
        sample = self.lab.samples.get(query.get("sample", ""))
        if not (own := [name for name in sample.files() if escaped(name) == query.get("file")]):
            raise FileNotFoundError("There is no such image.")
        jpeg = thumbnails.thumbnail(sample.file(own[0]), "large" in query)
        return Response(jpeg, media_type="image/jpeg")

    def preview(self, request: Request) -> Response:
        sample = self.lab.samples.get(request.query_params.get("sample", ""))
        if not (status := self.state.status(sample)).facts:
            raise InputError(f"{sample.name} has no count that holds. {status.note}")
        return HTMLResponse(issuing.preview(self.lab, sample), headers=_AS_A_PAGE)

    def issued(self, request: Request) -> Response:
        folder, name = request.path_params.values()
        path = self.lab.register.file(folder, name)
        if name == REPORT_PAGE and "download" not in request.query_params:
            return FileResponse(path, headers=_AS_A_PAGE)
        return FileResponse(path, filename=f"{folder}-{name}")

    def table(self, request: Request) -> Response:
        id_, name = request.path_params.values()
        if not (table := self.state.tables.get(id_)) or name not in (*table.files, "tables.zip"):
            raise FileNotFoundError("That table is no longer kept. Make it again under Reports.")
        if name.endswith(".png"):
            return Response(table.files[name], media_type="image/png")
        content = table.files.get(name) or _zipped(table.files)
        return Response(content, headers=_attached(name), media_type="application/octet-stream")

    def of_a_command(self, request: Request) -> Response:
        path = self.lab.inside(request.path_params["name"], "counts")
        if not lies_in(path, self.lab.root):
            raise PermissionError("That is a link that leaves the working folder.")
        if not path.is_file():
            raise FileNotFoundError("There is no such file.")
        if path.parent.name == "sample_pages" or path.suffix == ".png":
            return FileResponse(path, headers=_AS_A_PAGE)
        return FileResponse(path, filename=path.name)


def _zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, own in files.items():
            archive.writestr(name, own)
    return content.getvalue()


def _attached(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _json(content: Any) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), media_type="application/json")


def _with_body(handle: Callable[[Request, bytes], Any]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BODY_BYTES:
                raise InputError(f"A request may hold {MOST_BODY_BYTES >> 20} MiB at most.")
        return JSONResponse(await run_in_threadpool(handle, request, bytes(body)))

    return endpoint
