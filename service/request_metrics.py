"""Times and traces each request. It is named by its route's pattern: a path may have a caller's words."""

import time
from http import HTTPMethod

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnemolog.sinks import metrics, tracing

_TRACE_HEADER = tracing.HEADER.encode()


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 499  # stands if the caller leaves first

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        parent = next((value for name, value in scope["headers"] if name == _TRACE_HEADER), None)
        with tracing.serving(parent) as span:
            try:
                await self._app(scope, receive, noting)
            finally:
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
                route = getattr(scope.get("route"), "path", "other")
                metrics.requests.labels(method, route, status).observe(time.perf_counter() - started)
                if span is not None:
                    span.update_name(f"{method} {route}")
                    span.set_attribute("http.response.status_code", status)
