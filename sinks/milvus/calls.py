"""The frequent calls, and Lite's compaction, each sent as one gRPC call made of pymilvus's own messages.

`MilvusClient` will not do on the read path: its import brings pandas and Arrow into the service, which
takes 105 MB where this takes 32. It also packs an insert value by value, in Python. The messages are not
public, so pyproject.toml bounds pymilvus's version.
"""

import base64
import importlib.util
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
import numpy as np
from numpy.typing import NDArray

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired

_MESSAGES = "_mnemolog_milvus_messages"
_COLLECTION_NOT_FOUND = 100
_COLLECTION_NOT_LOADED = 101
_COMPACTION_SECONDS = 300.0
_importing = threading.Lock()


def channel_options(lite: bool) -> dict[str, int]:
    return {
        # By default gRPC waits up to two minutes before it tries a restarted server.
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 500,
        "grpc.use_local_subchannel_pool": 1,
        "grpc.enable_http_proxy": int(not lite),
    }


class Calls:
    def __init__(self, url: str, token: str | None, lite: bool) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise SetupRequired("milvus.url must look like http://HOST:19530; credentials go in milvus.token")
        secure = parts.scheme == "https"
        address = parts.netloc if parts.port else f"{parts.netloc}:{443 if secure else 19530}"
        options = list(channel_options(lite).items())
        if secure:
            self._channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(), options)
        else:
            self._channel = grpc.insecure_channel(address, options)
        headers = {
            "authorization": base64.b64encode((token or "").encode()).decode(),
            "dbname": parts.path.strip("/"),
        }
        self._headers = tuple((name, value) for name, value in headers.items() if value)
        messages = _load_messages()
        self._milvus, self._common, self._schema = (
            messages.milvus_pb2,
            messages.common_pb2,
            messages.schema_pb2,
        )
        self._stub = messages.milvus_pb2_grpc.MilvusServiceStub(self._channel)

    def has_collection(self, collection: str, timeout: float) -> bool:
        request = self._milvus.HasCollectionRequest(collection_name=collection)
        answer = self._call(self._stub.HasCollection, request, timeout)
        _check(answer.status)
        return bool(answer.value)

    def search(
        self,
        collection: str,
        partitions: Sequence[str] | None,
        expression: str,
        vector: NDArray[np.float32],
        limit: int,
        timeout: float,
    ) -> list[tuple[str, float]]:
        common = self._common
        query = common.PlaceholderValue(tag="$0", type=common.FloatVector, values=[vector.tobytes()])
        parameters = {"anns_field": "vector", "topk": str(limit), "metric_type": "IP", "params": "{}"}
        request = self._milvus.SearchRequest(
            collection_name=collection,
            partition_names=partitions,
            dsl=expression,
            dsl_type=common.BoolExprV1,
            nq=1,
            placeholder_group=common.PlaceholderGroup(placeholders=[query]).SerializeToString(),
            search_params=[common.KeyValuePair(key=key, value=value) for key, value in parameters.items()],
            output_fields=["id"],
            use_default_consistency=True,
        )
        answer = self._call(self._stub.Search, request, timeout)
        status = answer.status
        if status.code == _COLLECTION_NOT_FOUND:
            raise ServiceUnavailable(f"Milvus has no collection {collection}")
        if status.code == _COLLECTION_NOT_LOADED:
            # Loading may outlast this search's deadline, so it is only started here.
            load = self._milvus.LoadCollectionRequest(collection_name=collection)
            self._loading = self._stub.LoadCollection.future(load, timeout=60, metadata=self._headers)
            raise ServiceUnavailable("Milvus is loading its collection")
        _check(status)
        return list(zip(answer.results.ids.str_id.data, answer.results.scores, strict=True))

    def insert(self, collection: str, partition: str, rows: Sequence[dict[str, Any]], timeout: float) -> None:
        request = self._milvus.InsertRequest(
            collection_name=collection, partition_name=partition, num_rows=len(rows)
        )
        for name, first in rows[0].items():
            column, values = request.fields_data.add(field_name=name), [row[name] for row in rows]
            if isinstance(first, int):
                column.type = self._schema.Int64
                column.scalars.long_data.data.extend(values)
            elif isinstance(first, str):
                column.type = self._schema.VarChar
                column.scalars.string_data.data.extend(values)
            else:
                column.type, column.vectors.dim = self._schema.FloatVector, len(first)
                for vector in values:
                    column.vectors.float_vector.data.extend(vector)
        _check(self._call(self._stub.Insert, request, timeout).status)

    def compact(self, collection: str, partition: str) -> bool:
        """For the Milvus Lite that mnemolog starts. Lite's own server does nothing, and names no plan."""
        request = self._milvus.ManualCompactionRequest(collection_name=collection, channel=partition)
        answer = self._call(self._stub.ManualCompaction, request, _COMPACTION_SECONDS)
        _check(answer.status)
        return bool(answer.compactionPlanCount)

    def close(self) -> None:
        self._channel.close()

    def _call(self, method: Any, request: Any, timeout: float) -> Any:
        try:
            return method(request, timeout=timeout, metadata=self._headers)
        except grpc.RpcError as error:
            raise ServiceUnavailable(f"Milvus did not answer ({error.code().name})") from None


def _check(status: Any) -> None:
    if status.code or status.error_code:
        raise ServiceUnavailable(f"Milvus refused the call (code {status.code}): {status.reason[:200]}")


def _load_messages() -> Any:
    """`pymilvus.grpc_gen`, under another name so that `pymilvus/__init__.py` does not run."""
    with _importing:
        if _MESSAGES not in sys.modules:
            package = importlib.util.find_spec("pymilvus")
            if package is None or package.origin is None:
                raise SetupRequired("pymilvus is missing: install mnemolog[server]")
            path = Path(package.origin).parent / "grpc_gen" / "__init__.py"
            spec = importlib.util.spec_from_file_location(_MESSAGES, path)
            assert spec is not None and spec.loader is not None
            sys.modules[_MESSAGES] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[_MESSAGES])
        return sys.modules[_MESSAGES]
