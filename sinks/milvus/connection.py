"""The two lazy connections to Milvus, and the one place where pymilvus's failures are translated."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.sinks.milvus.layouts import TIMEOUT

if TYPE_CHECKING:
    from mnemolog.sinks.milvus.calls import Calls


class Connection:
    def __init__(self, url: str, token: str | None, lite: bool) -> None:
        self._url, self._token, self._lite = url, token, lite
        self._calls: Calls | None = None
        self._client: Any = None
        # Two locks, so that a search never waits for the client to import or connect.
        self._calls_lock = threading.Lock()
        self._client_lock = threading.Lock()

    @property
    def calls(self) -> Calls:
        with self._calls_lock:
            if self._calls is None:
                from mnemolog.sinks.milvus.calls import Calls

                self._calls = Calls(self._url, self._token, self._lite)
            return self._calls

    @contextmanager
    def client(self) -> Iterator[Any]:
        """A `MilvusClient`, whose failures inside the block become `ServiceUnavailable`."""
        import grpc
        from pymilvus import MilvusException

        try:
            yield self._connect()
        except MilvusException as error:
            raise ServiceUnavailable(f"Milvus failed (code {error.code}): {error.message[:200]}") from None
        except grpc.RpcError as error:
            raise ServiceUnavailable(f"Milvus did not answer ({error.code().name})") from None

    def close(self) -> None:
        with self._calls_lock, self._client_lock:
            for each in (self._calls, self._client):
                if each is not None:
                    each.close()
            self._calls = self._client = None

    def _connect(self) -> Any:
        from pymilvus import MilvusClient

        from mnemolog.sinks.milvus.calls import channel_options

        with self._client_lock:
            if self._client is None:
                if "://" not in self._url:  # pymilvus would start a Milvus Lite of its own in that file
                    raise SetupRequired("milvus.url must start with http:// or https://.")
                # It logs a traceback for every error that it also raises.
                logging.getLogger("pymilvus.decorators").setLevel(logging.CRITICAL)
                # It warns at every use that Lite gives no snapshot time.
                logging.getLogger("pymilvus.client.iterator").setLevel(logging.ERROR)
                self._client = MilvusClient(
                    self._url,
                    token=self._token or "",
                    timeout=TIMEOUT,
                    dedicated=True,
                    grpc_options=channel_options(self._lite),
                )
            return self._client
