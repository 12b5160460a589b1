"""The application: its routes, and what they share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from nettrain.errors import InputError
from nettrain.serving.access import Headers, check_request
from nettrain.serving.faults import described
from nettrain.serving.intake import Intake
from nettrain.serving.limits import Refusal
from nettrain.serving.openapi import document
from nettrain.serving.page import page
from nettrain.serving.service import Service

HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

Answer = Callable[[Request, Headers], Awaitable[Response]]


def application(service: Service, token: str | None) -> Router:
    """A bare router, since a Starlette application's layers take longer than a small model does."""

    def endpoint(answer: Answer) -> Endpoint:
        return Endpoint(answer, service, token)

    def constant(response: Callable[[], Response]) -> Endpoint:
        async def answer(request: Request, headers: Headers) -> Response:
            return response()

        return endpoint(answer)

    intake, description = Intake(service), document(service, bool(token))
    routes = [
        Route(f"/{each}", endpoint(partial(intake.answer, each)), methods=["POST"]) for each in service.routes
    ]
    routes += [
        Route("/health", constant(lambda: JSONResponse({"status": "ok"})), methods=["GET"]),
        Route("/openapi.json", constant(lambda: JSONResponse(description)), methods=["GET"]),
        Route("/", constant(page), methods=["GET"]),
    ]
    unknown = {"error": f"There is no such route. This model has {', '.join(each.path for each in routes)}."}
    return Router(routes, redirect_slashes=False, default=constant(lambda: JSONResponse(unknown, 404)))


@dataclass
class Endpoint:
    """Checks who is asking, and makes a fault of theirs into a response. uvicorn logs any other, as a 500."""

    answer: Answer
    service: Service
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            check_request(headers := dict(scope["headers"]), self.token)
            response = await self.answer(Request(scope, receive), headers)
        except InputError as error:
            status = error.status if isinstance(error, Refusal) else 400
            if status == 401 and scope["path"] == "/":
                response = page(status, HEADERS[status])  # It asks for the token, and holds nothing secret.
            else:
                response = JSONResponse(described(error, self.service.columns), status, HEADERS.get(status))
        await response(scope, receive, send)
