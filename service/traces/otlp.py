"""OTLP over HTTP: the bodies of a request and of its answer, as JSON or protobuf."""

import zlib
from typing import Any

import orjson
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from mnemolog.schemas.errors import InvalidRequest, RequestTooLarge
from mnemolog.service.auth import MAX_BODY_BYTES

JSON = "application/json"
PROTOBUF = "application/x-protobuf"
_GZIP_OR_DEFLATE = zlib.MAX_WBITS | 32


def read_export(body: bytes, media_type: str, encoding: str) -> Any:
    """In OTLP's JSON form, however it came."""
    if encoding != "identity":
        body = _unpacked(body, encoding)
    try:
        if media_type == JSON:
            return orjson.loads(body)
        request = ExportTraceServiceRequest.FromString(body)
    except (orjson.JSONDecodeError, DecodeError):
        raise InvalidRequest(f"The body is not OTLP as {media_type}. Check its Content-Type.") from None
    export = MessageToDict(request)
    # OTLP writes these in hex, where protobuf's own JSON has base64.
    for resource, resource_fields in zip(
        request.resource_spans, export.get("resourceSpans", ()), strict=True
    ):
        for scope, scope_fields in zip(
            resource.scope_spans, resource_fields.get("scopeSpans", ()), strict=True
        ):
            for span, fields in zip(scope.spans, scope_fields.get("spans", ()), strict=True):
                fields.update(
                    traceId=span.trace_id.hex(),
                    spanId=span.span_id.hex(),
                    parentSpanId=span.parent_span_id.hex(),
                )
    return export


def write_answer(rejected: int, cause: str, media_type: str) -> bytes:
    answer = {"partialSuccess": {"rejectedSpans": str(rejected), "errorMessage": cause}} if rejected else {}
    if media_type == JSON:
        return orjson.dumps(answer)
    return bytes(ParseDict(answer, ExportTraceServiceResponse()).SerializeToString())


def _unpacked(body: bytes, encoding: str) -> bytes:
    if encoding not in ("gzip", "deflate"):
        raise InvalidRequest("Content-Encoding: must be gzip or deflate, or be left out")
    unpacker = zlib.decompressobj(_GZIP_OR_DEFLATE)
    try:
        plain = unpacker.decompress(body, MAX_BODY_BYTES + 1)
    except zlib.error:
        plain = b""
    if len(plain) > MAX_BODY_BYTES:
        raise RequestTooLarge(
            f"The body unpacks to over {MAX_BODY_BYTES // 2**20} MB. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
        )
    if not unpacker.eof or unpacker.unused_data:
        raise InvalidRequest(f"The body is not one whole {encoding} stream.")
    return plain
