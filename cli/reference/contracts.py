"""The JSON Schemas, and the AsyncAPI and OpenAPI documents."""

import json
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from mnemolog.schemas.certificate import Certificate
from mnemolog.schemas.envelope import EVENTS_TYPE, Envelope
from mnemolog.schemas.erasure import (
    DELETE_TYPE,
    RECEIPT_TYPE,
    RESULT_TYPE,
    DeleteRecord,
    Erasure,
    ReceiptRecord,
)
from mnemolog.schemas.event import Event
from mnemolog.schemas.lease import Leases
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.outside import Order
from mnemolog.schemas.status import DEAD_LETTER_TYPE, DeadLetter
from mnemolog.schemas.topics import Topics
from mnemolog.service.app import create_app

_SCHEMAS: dict[str, type[BaseModel]] = {
    "event": Event,
    "outcome": Outcome,
    "memory": Memory,
    "leases": Leases,
    "envelope": Envelope,
    "delete": DeleteRecord,
    "delete-receipt": ReceiptRecord,
    "erasure": Erasure,
    "certificate": Certificate,
    "sink-order": Order,
    "dead-letter": DeadLetter,
}
_SUBJECT = "The subject's opaque id, partitioned by murmur2."
# A topic, its records' type and schema, what mnemolog does with it, and its key.
_TOPICS: tuple[tuple[str, str, type[BaseModel], str, str], ...] = (
    (Topics().events, EVENTS_TYPE, Envelope, "receive", _SUBJECT),
    (Topics().deletes, DELETE_TYPE, DeleteRecord, "send", _SUBJECT),
    (Topics().delete_receipts, RECEIPT_TYPE, ReceiptRecord, "receive", _SUBJECT),
    (Topics().erasure_results, RESULT_TYPE, Erasure, "send", "The erasure's reference."),
    (Topics().dead_letters, DEAD_LETTER_TYPE, DeadLetter, "send", "The subject's opaque id, if it is known."),
)


def contracts() -> dict[str, str]:
    """The text of each file, by its name."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    documents = {f"{name}.schema": dialect | model.model_json_schema() for name, model in _SCHEMAS.items()}
    documents["asyncapi"] = _asyncapi()
    documents["openapi"] = _openapi()
    return {f"{name}.json": json.dumps(each, indent=1) + "\n" for name, each in documents.items()}


def _openapi() -> dict[str, Any]:
    unconnected: Any = SimpleNamespace(stores=SimpleNamespace(keyring=None))
    return create_app(unconnected).openapi()


def _asyncapi() -> dict[str, Any]:
    _, schemas = models_json_schema(
        [(model, "validation") for _, _, model, _, _ in _TOPICS], ref_template="#/components/schemas/{model}"
    )
    channels, operations = {}, {}
    for topic, type, model, action, key in _TOPICS:
        name = topic.partition(".")[2]
        message = {
            "name": type,
            "headers": _headers(type),
            "payload": {"$ref": f"#/components/schemas/{model.__name__}"},
            "bindings": {"kafka": {"key": {"type": "string", "description": key}}},
        }
        channels[name] = {"address": topic, "messages": {"record": message}}
        operations[f"{action}-{name}"] = {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "mnemolog",
            "version": "1",
            "description": "The public topics, from mnemolog's side. Their prefix is a setting.",
        },
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": schemas["$defs"]},
    }


def _headers(type: str) -> dict[str, Any]:
    """CloudEvents' binary Kafka binding."""
    fixed = {"ce_specversion": "1.0", "ce_type": type, "content-type": "application/json"}
    free = {name: {"type": "string"} for name in ("ce_id", "ce_source", "ce_time")}
    return {"type": "object", "properties": {name: {"const": value} for name, value in fixed.items()} | free}
