"""Milvus Lite behind a token, which its own server cannot ask for: `python -m ... FOLDER PORT`."""

import base64
import hmac
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

import grpc
from milvus_lite.adapter.grpc.servicer import MilvusServicer
from milvus_lite.db import MilvusLite
from milvus_lite.exceptions import MilvusLiteError
from pymilvus.grpc_gen.milvus_pb2_grpc import add_MilvusServiceServicer_to_server

from mnemolog.infra.stack.ports import LOOPBACK

_MESSAGE_BYTES = 256 << 20


class TokenCheck(grpc.ServerInterceptor):  # type: ignore[misc]
    def __init__(self, token: str) -> None:
        self._expected = base64.b64encode(token.encode())  # as Milvus's clients send it
        self._refusal = grpc.unary_unary_rpc_method_handler(
            lambda _, call: call.abort(grpc.StatusCode.UNAUTHENTICATED, "milvus.token is missing or wrong")
        )

    def intercept_service(self, proceed: Callable[[Any], Any], call: Any) -> Any:
        given = dict(call.invocation_metadata).get("authorization", "")
        return proceed(call) if hmac.compare_digest(given.encode(), self._expected) else self._refusal


def drop_damaged(database: MilvusLite) -> None:
    """One damaged file keeps a whole collection from opening. The sink fills a missing one again."""
    for name in database.list_collections():
        try:
            database.get_collection(name)
        except (MilvusLiteError, ValueError, KeyError, OSError) as error:
            # Arrow's errors about a file's content have no number. A full disk's has one, and is no damage.
            if getattr(error, "errno", None) is None:
                print(f"{name} is damaged ({type(error).__name__}), and is dropped.", file=sys.stderr)
                database.drop_collection(name)


def serve(folder: str, port: int, token: str) -> None:
    """Until SIGINT."""
    thread = ThreadPoolExecutor(1)  # With more threads, concurrent writers lose acknowledged rows.
    server = grpc.server(
        thread,
        interceptors=[TokenCheck(token)],
        options=[(f"grpc.max_{way}_message_length", _MESSAGE_BYTES) for way in ("receive", "send")],
    )
    with closing(MilvusLite(folder)) as database:
        thread.submit(drop_damaged, database)  # before any call, but the port opens meanwhile
        add_MilvusServiceServicer_to_server(MilvusServicer(database), server)
        server.add_insecure_port(f"{LOOPBACK}:{port}")
        server.start()
        with suppress(KeyboardInterrupt):
            server.wait_for_termination()
        server.stop(grace=5).wait()


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), os.environ["MNEMOLOG_MILVUS_TOKEN"])
