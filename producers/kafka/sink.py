"""Makes a company's own store take part in every erasure."""

import base64
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from pydantic import ValidationError

from mnemolog.producers.http.base import log
from mnemolog.producers.http.client import Client
from mnemolog.producers.kafka.config import for_brokers, kafka_config
from mnemolog.producers.kafka.consumer import POLL_SECONDS, TopicConsumer, TopicWorker
from mnemolog.schemas.erasure import FINISHED, RECEIPT_TYPE, DeleteRecord, ReceiptRecord
from mnemolog.schemas.errors import InvalidRequest, SetupRequired
from mnemolog.schemas.fields import parse
from mnemolog.schemas.outside import Order
from mnemolog.schemas.sealing import BrokenSeal
from mnemolog.schemas.topics import cloud_event

# Deletes what the order names, looks again, and gives how many rows went. It must be safe to repeat.
Delete = Callable[[Order], int]


class Sink(TopicWorker):
    """Gets a registered sink's orders from the delete topic, and sends its receipts.

        private_key, public_key = Sink.new_keys()
        admin.register_sink("crm", public_key)
        with Sink("crm", private_key, client) as sink:
            sink.run(lambda order: crm.delete(order.user_id))

    `client` needs a compliance or admin key. `kafka` adds to the Kafka client's settings.
    """

    def __init__(
        self,
        name: str,
        private_key: str,
        client: Client | None = None,
        *,
        kafka: Mapping[str, Any] | None = None,
    ) -> None:
        try:
            self._key = X25519PrivateKey.from_private_bytes(
                base64.b64decode(private_key.strip(), validate=True)
            )
        except ValueError:
            raise InvalidRequest("private_key: must be one that `Sink.new_keys` gave") from None
        self._name = name
        self._client = client or Client()
        self._place = self._client.sinks()
        public_key = _text(self._key.public_key().public_bytes_raw())
        if not any((sink.name, sink.public_key) == (name, public_key) for sink in self._place.sinks):
            raise SetupRequired("No sink of this name is registered with this key: call `register_sink`.")
        config = for_brokers(
            kafka_config(kafka, os.environ), self._place.bootstrap_servers, self._place.kafka_login
        )
        topic = self._place.deletes_topic
        self._consumer = TopicConsumer(config, topic, f"{topic}.{self._place.tenant}.{name}")

    @staticmethod
    def new_keys() -> tuple[str, str]:
        """A private key, to keep as a secret, and the public key to register."""
        key = X25519PrivateKey.generate()
        return _text(key.private_bytes_raw()), _text(key.public_key().public_bytes_raw())

    def poll(self, delete: Delete, timeout: float = 1.0) -> Order | None:
        """Carry out the next order, if one comes in time. If this raises, the order comes again."""
        message = self._consumer.next(timeout)
        if message is None:
            return None
        try:
            if order := self._order_in(message.value() or b""):
                fields = order.model_dump(include={"erasure_id", "subject", "token"})
                receipt = parse(ReceiptRecord, fields | {"sink": self._name, "count": delete(order)})
                record = cloud_event(RECEIPT_TYPE, order.subject, receipt.model_dump_json().encode())
                self._consumer.answer(self._place.receipts_topic, [record])
        except BaseException:
            self._consumer.again(message)
            raise
        self._consumer.commit(message.partition() or 0, (message.offset() or 0) + 1)
        return order

    def run(self, delete: Delete, stop: threading.Event | None = None) -> None:
        """Until `stop` is set. It waits out an outage of mnemolog; an error of `delete` is raised."""
        self._repeat(lambda: self.poll(delete, POLL_SECONDS), stop, f"sink {self._name}")

    def _order_in(self, value: bytes) -> Order | None:
        try:
            record = DeleteRecord.model_validate_json(value)
            if record.tenant != self._place.tenant or self._name not in record.orders:
                return None
            order = Order.open(record.orders[self._name], self._key, self._place.signing_key)
        except (ValidationError, BrokenSeal):
            log.warning("mnemolog: sink %s skips a record that is not mnemolog's order to it", self._name)
            return None
        # An old order that is read again must not take what the user has given since.
        if order.tenant != self._place.tenant or self._client.erasure(order.erasure_id).status in FINISHED:
            return None
        return order


def _text(key: bytes) -> str:
    return base64.b64encode(key).decode()
