"""What every request passes before its body is read: checks of its key, its size and its tenant's rate."""

import asyncio
import logging
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import MnemologError, NotAuthenticated, RequestTooLarge, describe_failure
from mnemolog.service.problems import problem
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.subjects import acting_as

MAX_BODY_BYTES = 16 * 1024 * 1024
# Every other path needs a key. /mcp checks its own, and each of its tools passes the gate.
OPEN = re.compile(r"/(|healthz|readyz|openapi\.json|docs(/[^/]*)?|console(/.*)?|mcp)")

logger = logging.getLogger(__name__)


class Gate:
    def __init__(self, app: ASGIApp, keyring: Keyring) -> None:
        self._app = app
        self._keyring = keyring
        self._known_erasure = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        try:
            if OPEN.fullmatch(scope["path"]):
                await self._app(scope, _bounded(receive), send)
                return
            caller = await self._admit(scope)
            async with scope["app"].state.context.limits.turn(caller.tenant):
                with acting_as(caller):
                    await self._app(scope, _bounded(receive), send)
        except MnemologError as error:
            await problem(error)(scope, receive, send)
        except Exception as error:  # noqa: BLE001
            # Not re-raised: the server would log its message, which might have a user's text.
            logger.error("A request failed: %s", describe_failure(error))
            await problem(MnemologError("The service failed; its log names the place."))(scope, receive, send)

    async def _admit(self, scope: Scope) -> Credential:
        # Another process may just have answered an erasure, which this one's watcher has yet to see.
        if (latest := scope["app"].state.context.shared.last_erasure) != self._known_erasure:
            await asyncio.to_thread(self._keyring.catch_up)
            self._known_erasure = latest
        headers = Headers(scope=scope)
        credentials, key = self._keyring.credentials, bearer_key(headers)
        if credentials.is_cached(key):
            credential = credentials.authenticate(key)
        else:
            credential = await asyncio.to_thread(credentials.authenticate, key)
        scope.setdefault("state", {})["credential"] = credential
        if int(headers.get("content-length") or 0) > MAX_BODY_BYTES:
            raise _too_large()
        if "json" not in headers.get("content-type", "") and scope["path"] != "/v1/traces":
            # Other bodies are always JSON, also from `curl -d`, which calls them a form.
            others = [header for header in scope["headers"] if header[0] != b"content-type"]
            scope["headers"] = [*others, (b"content-type", b"application/json")]
        return credential


def bearer_key(headers: Headers) -> str:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise NotAuthenticated(
            "Send an API key as `Authorization: Bearer KEY`. `mnemolog env` prints one; /docs needs none."
        )
    return key.strip()


def _bounded(receive: Receive) -> Receive:
    """For a body that is sent in chunks, with no length."""
    size = 0

    async def bounded() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY_BYTES:
            raise _too_large()
        return message

    return bounded


def _too_large() -> RequestTooLarge:
    return RequestTooLarge(f"The body is over {MAX_BODY_BYTES // 2**20} MB. Send fewer events at a time.")
