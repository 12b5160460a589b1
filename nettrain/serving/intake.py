"""Receives the body of a request for the model, within the limits, and has it answered."""

import asyncio
from dataclasses import dataclass
from typing import Any

from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from nettrain.data.source import Reading
from nettrain.errors import InputError
from nettrain.serving import limits
from nettrain.serving.access import Headers
from nettrain.serving.batching import SMALL_BYTES, Batcher
from nettrain.serving.bodies import Upload, from_form, from_rows, json_object
from nettrain.serving.limits import Refusal
from nettrain.serving.options import parse_options
from nettrain.serving.service import Question, Service
from nettrain.serving.uploads import Csv

JSON, FORM = "application/json", "multipart/form-data"
TABLES = ("text/csv", "application/csv", "text/tab-separated-values")
FILES = ("image/", "audio/")


@dataclass(slots=True)
class _Queue:
    """What is under way."""

    requests: int = 0
    size: int = 0


@dataclass(slots=True)
class _Place:
    """One request's share of the queue."""

    queue: _Queue
    is_taken: bool = False
    size: int = 0

    def take(self, size: int) -> None:
        queue, is_new = self.queue, not self.is_taken
        if queue.requests + is_new > limits.WAITING_REQUESTS or queue.size + size > limits.WAITING_BYTES:
            raise Refusal(503, "Too many requests are waiting. Try again soon.")
        queue.requests, queue.size = queue.requests + is_new, queue.size + size
        self.is_taken, self.size = True, self.size + size

    def leave(self) -> None:
        self.queue.requests -= self.is_taken
        self.queue.size -= self.size


class Intake:
    def __init__(self, service: Service) -> None:
        self._columns, self._batcher = service.columns, Batcher(service)
        self._queue = _Queue()

    async def answer(self, route: str, request: Request, headers: Headers) -> Response:
        kind, _, parameters = headers.get(b"content-type", b"").decode("latin-1").partition(";")
        kind = kind.strip().lower()
        if kind != JSON and (route == "generate" or not (kind in (FORM, *TABLES) or kind.startswith(FILES))):
            others = "" if route == "generate" else f", text/csv, {FORM}, or an image's or a sound's own"
            raise Refusal(415, f"Set Content-Type to {JSON}{others}.")
        length = headers.get(b"content-length")  # A body in chunks has none.
        limits.check(int(length or 0), limits.BODY_BYTES, "bytes")
        place = _Place(self._queue)
        try:
            if is_small := length is not None and int(length) <= SMALL_BYTES:
                body = await request.body()  # It takes no place until it is here, so it needs no timer.
                place.take(len(body))
            else:
                body = await asyncio.wait_for(_body(request, place), limits.BODY_SECONDS)
                is_small = len(body) <= SMALL_BYTES
            if not is_small and kind in (JSON, *TABLES):
                values = sum(map(body.count, b"," if kind == JSON else b",;\t\n"))
                limits.check(values, limits.VALUES, "values")
                place.take(values * limits.VALUE_BYTES)
            query = dict(request.query_params) if request.scope["query_string"] else {}
            content = await _parts(request, body) if kind == FORM else body
            if is_small and not self._columns.file_columns:
                question = self._question(route, kind, parameters, content, query)
            else:
                question = await run_in_threadpool(self._question, route, kind, parameters, content, query)
            return Response(await self._batcher.answer(question, is_small), media_type=JSON)
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {limits.BODY_SECONDS} s.") from None
        except ClientDisconnect:
            raise InputError("The body was cut off.") from None
        finally:
            place.leave()

    def _question(
        self, route: str, kind: str, parameters: str, content: Any, options: dict[str, Any]
    ) -> Question:
        columns, future = self._columns, None
        if kind == JSON and route == "forecast":
            options |= json_object(content)
            given = (options.pop(key, None) for key in ("rows", "future"))
            data, future = (None if rows is None else from_rows(rows, columns) for rows in given)
        elif kind == JSON:
            options |= json_object(content)
            data = None if route == "generate" else from_rows(options.pop("rows", None), columns)
        elif kind == FORM:
            data = from_form(content, columns)
        elif kind in TABLES:
            data = Csv(content, columns, _charset(parameters))
        else:
            data = from_rows([{"": ("", content)}], columns)
        return Question(route, parse_options(route, options) if options else options, data, future)


async def _body(request: Request, place: _Place) -> bytes:
    chunks = []
    place.take(0)
    async for chunk in request.stream():
        limits.check(place.size + len(chunk), limits.BODY_BYTES, "bytes")
        place.take(len(chunk))
        chunks.append(chunk)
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
