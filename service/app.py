"""The HTTP application."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request

from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import check_field_count
from mnemolog.service import cloud_events, routes
from mnemolog.service.activity import keep_sampling
from mnemolog.service.auth import Gate
from mnemolog.service.context import Context
from mnemolog.service.examples import BODIES
from mnemolog.service.mcp.mounting import mount_mcp
from mnemolog.service.problems import MEDIA_TYPE, Problem, answer_with_problems
from mnemolog.service.request_metrics import Observer

# Calls that wait on a server that is unavailable must not use up the threads that the others need.
_THREADS = 64
# Routes are tried in turn, so these go first.
_BUSIEST = ("events", "recall")


def routers() -> list[APIRouter]:
    names = sorted(
        (each.name for each in iter_modules(routes.__path__)), key=lambda name: name not in _BUSIEST
    )
    return [import_module(f"{routes.__name__}.{name}").router for name in names]


def create_app(context: Context, ready: Callable[[], None] = lambda: None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        ready()
        sampling = asyncio.create_task(keep_sampling(context.stores, context.turns))
        yield
        sampling.cancel()

    # FastAPI's own pages load scripts from outside; `reference` serves one that does not.
    app = FastAPI(
        title="mnemolog", version=version("mnemolog"), lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.state.context = context
    for router in routers():
        app.include_router(router, dependencies=[Depends(_check_body)])
    mount_mcp(app)
    answer_with_problems(app)
    # The last one added is the outermost.
    app.add_middleware(cloud_events.CloudEvents)
    app.add_middleware(Gate, keyring=context.stores.keyring)
    app.add_middleware(Observer)
    generate = app.openapi
    app.openapi = lambda: app.openapi_schema or _completed(generate())  # type: ignore[method-assign]
    return app


async def _check_body(request: Request) -> None:
    """A dependency runs after FastAPI has parsed the body, and before it validates it."""
    if request.scope["route"].body_field and await request.body():
        check_field_count(await request.json())


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """Adds what FastAPI cannot see: the gate's keys, problem documents, and events validated one by one."""
    schemas = document["components"]["schemas"]
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    schemas |= {"Problem": Problem.model_json_schema(), "Event": Event.model_json_schema()}
    schemas["EventsRequest"]["properties"]["events"]["items"] = {"$ref": "#/components/schemas/Event"}
    accepted = document["paths"]["/v1/events"]["post"]["requestBody"]["content"]
    accepted[cloud_events.STRUCTURED] = {"schema": {"type": "object"}}
    accepted[cloud_events.BATCH] = {"schema": {"type": "array", "items": {"type": "object"}}}
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if (example := BODIES.get(f"{method.upper()} {path}")) is not None:
                operation["requestBody"]["content"]["application/json"]["example"] = example
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "An error", "content": content}
            if path.startswith("/v1/"):
                operation["security"] = [{"key": []}]
    return document
