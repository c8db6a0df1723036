"""Every error as an RFC 9457 problem document."""

import math
from contextlib import suppress
from http import HTTPStatus

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from mnemolog.schemas.errors import (
    InvalidRequest,
    MnemologError,
    NotAuthenticated,
    NotFound,
    RateLimited,
    ServiceUnavailable,
)
from mnemolog.schemas.fields import Answer, describe
from mnemolog.schemas.sealing import BrokenSeal

MEDIA_TYPE = "application/problem+json"


class Problem(Answer):
    type: str
    title: str
    status: int
    detail: str


def problem(
    error: MnemologError, status: int | None = None, headers: dict[str, str] | None = None
) -> Response:
    status, headers = status or error.http_status, headers or {}
    if isinstance(error, NotAuthenticated):
        headers["WWW-Authenticate"] = "Bearer"
    elif isinstance(error, RateLimited):
        headers["Retry-After"] = str(math.ceil(error.retry_after))
    return Response(problem_document(error, status), status, headers, MEDIA_TYPE)


def problem_document(error: MnemologError, status: int) -> bytes:
    body = {
        "type": f"urn:mnemolog:problem:{error.code}",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": str(error),
    }
    if isinstance(error, NotAuthenticated) and error.revoked_offsets:
        body["revoked_offsets"] = {str(partition): end for partition, end in error.revoked_offsets.items()}
    return orjson.dumps(body)


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(MnemologError)
    async def ours(_: Request, error: MnemologError) -> Response:
        return problem(error)

    @app.exception_handler(BrokenSeal)
    def damaged(request: Request, error: BrokenSeal) -> Response:
        with suppress(ServiceUnavailable):
            request.app.state.context.stores.note_damage(error)
        return problem(MnemologError(f"Stored data is damaged: {error}. `mnemolog replay` mends it."))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return problem(InvalidRequest(f"The body is not JSON (at character {first['loc'][-1]})."))
        return problem(InvalidRequest(describe(list(error.errors()))))

    @app.exception_handler(HTTPException)
    async def routing(_: Request, error: HTTPException) -> Response:
        if isinstance(error.__cause__, MnemologError):  # raised while the body was read
            return problem(error.__cause__)
        if error.status_code == 400:
            return problem(InvalidRequest("The body is not JSON in UTF-8, or is nested too deeply."))
        if error.status_code == 404:
            return problem(NotFound("There is no such route. /docs lists them."))
        return problem(InvalidRequest(error.detail), error.status_code, dict(error.headers or {}))
