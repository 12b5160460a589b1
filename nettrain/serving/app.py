"""The application: its routes, and the answer to each kind of fault."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from python_multipart.multipart import parse_options_header
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from nettrain.data.readers.received import Received
from nettrain.data.source import Reading
from nettrain.errors import InputError
from nettrain.serving import limits
from nettrain.serving.access import check_request
from nettrain.serving.batching import SMALL_BYTES, Batcher
from nettrain.serving.bodies import Upload, from_form, from_rows, json_object
from nettrain.serving.limits import Refusal
from nettrain.serving.openapi import document
from nettrain.serving.options import parse_options
from nettrain.serving.page import page
from nettrain.serving.service import Question, Service
from nettrain.serving.uploads import Csv

JSON, FORM = "application/json", "multipart/form-data"
TABLES = ("text/csv", "application/csv", "text/tab-separated-values")
FILES = ("image/", "audio/")
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

Endpoint = Callable[[Request], Awaitable[Response]]


def application(service: Service, token: str | None) -> Starlette:
    def guarded(endpoint: Endpoint) -> Endpoint:
        async def run(request: Request) -> Response:
            try:
                check_request(request.headers, token)
                return await endpoint(request)
            except InputError as error:
                status = error.status if isinstance(error, Refusal) else 400
                if status == 401 and request.url.path == "/":
                    return page(status, HEADERS[status])  # It asks for the token, and holds nothing secret.
                return JSONResponse(described(error, service), status, HEADERS.get(status))

        return run

    def constant(response: Callable[[], Response]) -> Endpoint:
        async def run(request: Request) -> Response:
            return response()

        return guarded(run)

    desk, description = Desk(service), document(service, bool(token))
    routes = [
        Route(f"/{each}", guarded(partial(desk.answer, each)), methods=["POST"]) for each in service.routes
    ]
    routes += [
        Route("/health", constant(lambda: JSONResponse({"status": "ok"}))),
        Route("/openapi.json", constant(lambda: JSONResponse(description))),
        Route("/", constant(page)),
    ]

    async def no_route(request: Request, error: Any) -> Response:
        known = ", ".join(f"POST /{each}" for each in service.routes)
        message = f"{error.detail}. This model has {known}, GET /health and GET /openapi.json."
        return JSONResponse({"error": message}, error.status_code, error.headers)

    async def failed(request: Request, error: Exception) -> Response:
        return JSONResponse({"error": "The server failed on this request. Its log says why."}, 500)

    return Starlette(routes=routes, exception_handlers={HTTPException: no_route, Exception: failed})


class Desk:
    """Takes requests in while there is room, and passes them on to be answered."""

    def __init__(self, service: Service) -> None:
        self._columns, self._batcher = service.columns, Batcher(service)
        self._requests = self._bytes = 0  # that are under way

    async def answer(self, route: str, request: Request) -> Response:
        kind, _, parameters = request.headers.get("content-type", "").partition(";")
        kind = kind.strip().lower()
        if kind != JSON and (route == "generate" or not (kind in (FORM, *TABLES) or kind.startswith(FILES))):
            others = "" if route == "generate" else f", text/csv, {FORM}, or an image's or a sound's own"
            raise Refusal(415, f"Set Content-Type to {JSON}{others}.")
        # A body that comes in chunks may be of any size.
        size = int(request.headers.get("content-length", limits.BODY_BYTES))
        limits.check(size, limits.BODY_BYTES, "bytes")
        if self._requests >= limits.WAITING_REQUESTS or self._bytes + size > limits.WAITING_BYTES:
            raise Refusal(503, "Too many requests are waiting. Try again soon.")
        self._requests, self._bytes = self._requests + 1, self._bytes + size
        try:
            body = await _body(request)
            query = dict(request.query_params) if request.scope["query_string"] else {}
            content = await _parts(request, body) if kind == FORM else body
            if len(body) <= SMALL_BYTES and not self._columns.file_columns:
                question = self._question(route, kind, parameters, content, query)
            else:
                question = await run_in_threadpool(self._question, route, kind, parameters, content, query)
            return Response(await self._batcher.answer(question, len(body)), media_type=JSON)
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - size

    def _question(
        self, route: str, kind: str, parameters: str, content: Any, options: dict[str, Any]
    ) -> Question:
        columns = self._columns
        if kind == JSON:
            options |= json_object(content)
            data = None if route == "generate" else from_rows(options.pop("rows", None), columns)
        elif kind == FORM:
            data = from_form(content, columns)
        elif kind in TABLES:
            data = Csv(content, columns, _charset(parameters))
        else:
            data = from_rows([{"": ("", content)}], columns)
        return Question(route, parse_options(route, options) if options else options, data)


async def _body(request: Request) -> bytes:
    chunks, size = [], 0
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for chunk in request.stream():
                chunks.append(chunk)
                limits.check(size := size + len(chunk), limits.BODY_BYTES, "bytes")
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive within {limits.BODY_SECONDS} s.") from None
    return b"".join(chunks)


class _FormParser(MultiPartParser):
    spool_max_size = limits.BODY_BYTES  # so that no upload goes to a temporary file


async def _parts(request: Request, body: bytes) -> list[tuple[str, str | Upload]]:
    async def stream() -> Any:
        yield body

    most: Any = dict.fromkeys(("max_files", "max_fields"), limits.ROWS) | {"max_part_size": limits.BODY_BYTES}
    try:
        form = await _FormParser(request.headers, stream(), **most).parse()
    except MultiPartException as error:
        status = 413 if error.message.startswith("Too many") else 400
        raise Refusal(status, f"The form cannot be read: {error.message}") from None
    try:
        return [
            (name, part if isinstance(part, str) else (part.filename or "", await part.read()))
            for name, part in form.multi_items()
        ]
    finally:
        await form.close()


def _charset(parameters: str) -> str | None:
    charset = parse_options_header(f"text/csv;{parameters}")[1].get(b"charset", b"").decode("latin-1")
    try:
        return Reading(encoding=charset or None).encoding
    except ValueError as error:
        raise Refusal(415, f"The charset's {error}") from None


_PLACE = re.compile(rf"{Received.path}, row (\d+)")
_ADVICE = re.compile(r"(?<=[.?])\s+(?:(?![.?]\s).)*?`(?:data|train)\b.*", re.DOTALL)


def described(error: InputError, service: Service) -> dict[str, Any]:
    """With the row, from 1, and the column that the message names. Advice about a config is left out."""
    message = _ADVICE.sub("", str(error))
    row = _PLACE.search(message)
    # A list of columns in a message cuts long names short.
    named = [(at, name) for name in service.columns.all if (at := message.find(repr(name[:40]))) >= 0]
    named += [(at, name) for name in service.columns.all if (at := message.find(repr(name))) >= 0]
    return {
        "error": message[0].upper() + message[1:],
        "row": row and int(row[1]),
        "column": min(named)[1] if named else None,
    }
