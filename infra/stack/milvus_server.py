"""Milvus Lite with a token and with compaction, which its own server lacks: `python -m ... FOLDER PORT`."""

import base64
import hmac
import logging
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, NoReturn

import grpc
from milvus_lite.adapter.grpc.servicer import MilvusServicer
from milvus_lite.db import MilvusLite
from pymilvus.grpc_gen.common_pb2 import Status, UnexpectedError
from pymilvus.grpc_gen.milvus_pb2 import ManualCompactionResponse
from pymilvus.grpc_gen.milvus_pb2_grpc import add_MilvusServiceServicer_to_server

from mnemolog.infra.stack import milvus_files
from mnemolog.infra.stack.ports import LOOPBACK

_MESSAGE_BYTES = 256 << 20

logger = logging.getLogger(__name__)


class TokenCheck(grpc.ServerInterceptor):  # type: ignore[misc]
    def __init__(self, token: str) -> None:
        self._expected = base64.b64encode(token.encode())  # as Milvus's clients send it
        self._refusal = grpc.unary_unary_rpc_method_handler(
            lambda _, call: call.abort(grpc.StatusCode.UNAUTHENTICATED, "milvus.token is missing or wrong")
        )

    def intercept_service(self, proceed: Callable[[Any], Any], call: Any) -> Any:
        given = dict(call.invocation_metadata).get("authorization", "")
        return proceed(call) if hmac.compare_digest(given.encode(), self._expected) else self._refusal


class Servicer(MilvusServicer):  # type: ignore[misc]
    """A write that fails ends the process. Lite would go on without the rows that it was flushing, and
    later discard their WAL; a restart replays it."""

    def Insert(self, request: Any, context: Any) -> Any:
        return _written(super().Insert(request, context))

    def Delete(self, request: Any, context: Any) -> Any:
        return _written(super().Delete(request, context))

    def Flush(self, request: Any, context: Any) -> Any:
        return _written(super().Flush(request, context))

    def ManualCompaction(self, request: Any, context: Any) -> Any:
        """Of the partition that `channel` names. No plan in the answer says that it was not compacted."""
        if not request.channel or not self._db.has_collection(request.collection_name):
            return ManualCompactionResponse(status=Status())
        try:
            collection = self._db.get_collection(request.collection_name)
            done = collection.has_partition(request.channel) and milvus_files.compact(
                collection, request.channel
            )
        except Exception:
            logger.exception("The compaction failed")
            _stop()
        return ManualCompactionResponse(status=Status(), compactionPlanCount=int(done))


def _written(answer: Any) -> Any:
    return _stop() if answer.status.code == UnexpectedError else answer


def _stop() -> NoReturn:
    logger.critical("Milvus Lite stops, so that it recovers from its files")
    os._exit(1)  # Closing it would flush.


def _check_files(database: MilvusLite) -> None:
    try:
        milvus_files.drop_damaged(database)
    except Exception:
        logger.exception("The collections could not be opened")
        _stop()


def serve(folder: str, port: int, token: str) -> None:
    """Until SIGINT."""
    thread = ThreadPoolExecutor(1)  # With more threads, concurrent writers lose acknowledged rows.
    server = grpc.server(
        thread,
        interceptors=[TokenCheck(token)],
        options=[
            *((f"grpc.max_{way}_message_length", _MESSAGE_BYTES) for way in ("receive", "send")),
            ("grpc.http2.max_ping_strikes", 0),  # pymilvus pings an idle connection every ten seconds
        ],
    )
    with closing(MilvusLite(folder)) as database:
        thread.submit(_check_files, database)  # before any call, but the port opens meanwhile
        add_MilvusServiceServicer_to_server(Servicer(database), server)
        server.add_insecure_port(f"{LOOPBACK}:{port}")
        server.start()
        with suppress(KeyboardInterrupt):
            server.wait_for_termination()
        server.stop(grace=5).wait()


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), os.environ["MNEMOLOG_MILVUS_TOKEN"])
