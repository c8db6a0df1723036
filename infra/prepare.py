"""Makes running servers ready for mnemolog. Every step is idempotent, and waits for an unavailable server."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TypeVar

import psycopg

from mnemolog.compliance.recovery.positions import KAFKA_LOST_ADVICE, note_marks, notice_lost_kafka
from mnemolog.compliance.recovery.republish import is_behind_kafka
from mnemolog.infra.connector import connector_fault, postgres_parameters, postgres_url, register_connector
from mnemolog.infra.settings import Settings
from mnemolog.infra.topics import ensure_topics, wanted_topics
from mnemolog.infra.wiring import Wiring, open_keyring
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.sinks.kafka import Kafka

Result = TypeVar("Result")

# The first whose `pgoutput` passes on logical messages, which carry the published log.
OLDEST_POSTGRES = 14


class Preparation:
    def __init__(
        self, settings: Settings, wait_seconds: float, cancel: threading.Event | None = None
    ) -> None:
        self._settings = settings
        self._wait_seconds = wait_seconds
        self._cancel = cancel or threading.Event()

    def topics(self) -> None:
        kafka = self._settings.kafka
        self._retry(lambda: ensure_topics(kafka, timeout=min(10.0, self._wait_seconds)))
        # The broker confirms a new topic a moment before its partitions answer.
        with closing(Kafka(kafka.client_config(), kafka.topics)) as client:
            for topic in wanted_topics(kafka, 1):
                self._retry(partial(client.offsets, topic.name))

    def schema(self) -> None:
        from mnemolog.sinks.postgres.migrations import migrate

        self._retry(self._check_postgres)
        try:
            migrate(postgres_url(self._settings))
        except psycopg.Error as error:
            raise SetupRequired(f"Postgres refused a migration: {error}") from None
        self._retry(self._check_data)

    def positions(self) -> str | None:
        """After the topics and the schema, and before the workers. Gives what the operator must be told."""
        with closing(Wiring(self._settings)) as wiring:
            stores, kafka = wiring.stores, self._settings.kafka
            if kafka.retention_days:  # Deletes nothing, and fails now if the trim would fail later.
                self._retry(lambda: stores.kafka.trim(kafka.topics.events, {0: 0}))
            if self._retry(lambda: is_behind_kafka(stores)):
                raise SetupRequired(
                    "Postgres is older than Kafka, so it lacks writes and deletions that were acknowledged. "
                    "Run `mnemolog replay --from kafka`."
                )
            gaps = self._retry(lambda: notice_lost_kafka(stores))
            self._retry(lambda: note_marks(stores))
        if gaps:
            raise SetupRequired(
                f"Acknowledged events are gone: {'; '.join(gaps)}. {KAFKA_LOST_ADVICE} "
                "The gap is in the audit log now. Run the command again to go on without those events."
            )
        return None if gaps is None else KAFKA_LOST_ADVICE

    def connector(self) -> None:
        """After the topics and the schema. Waits until changes flow: earlier ones are not published."""
        self._retry(lambda: register_connector(self._settings))
        self.streaming()

    def streaming(self) -> None:
        self._retry(self._check_connector)

    def _check_postgres(self) -> None:
        postgres_parameters(self._settings)
        try:
            with psycopg.connect(postgres_url(self._settings), connect_timeout=5) as connection:
                level = connection.execute("SHOW wal_level").fetchone()
                release = connection.info.server_version // 10_000
        except psycopg.OperationalError as error:
            # libpq gives no SQLSTATE for a failed connection.
            refusal = SetupRequired if "authentication failed" in str(error) else ServiceUnavailable
            raise refusal(f"Cannot connect to Postgres: {error}") from None
        if release < OLDEST_POSTGRES:
            raise SetupRequired(f"mnemolog needs Postgres {OLDEST_POSTGRES} or newer, and this is {release}.")
        if level != ("logical",):
            raise SetupRequired(
                "Debezium needs `wal_level = logical` (on RDS, `rds.logical_replication = 1`). "
                "Set it, and restart Postgres."
            )

    def _check_data(self) -> None:
        from mnemolog.sinks.postgres.database import Database
        from mnemolog.sinks.postgres.deployment import require_servable

        with (
            closing(Database(postgres_url(self._settings), size=1)) as database,
            closing(open_keyring(self._settings)) as keyring,
            database.connection() as connection,
        ):
            require_servable(connection, keyring)

    def _check_connector(self) -> None:
        if fault := connector_fault(self._settings):
            raise ServiceUnavailable(fault)

    def _retry(self, step: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + self._wait_seconds
        while True:
            try:
                return step()
            except ServiceUnavailable:
                if time.monotonic() > deadline or self._cancel.wait(0.2):
                    raise


def prepare_servers(
    settings: Settings, wait_seconds: float, done: Callable[[str], None], *, connector: bool
) -> None:
    preparation = Preparation(settings, wait_seconds)
    preparation.topics()
    done("The topics exist.")
    preparation.schema()
    done("The schema is current.")
    if notice := preparation.positions():
        done(notice)
    if connector:
        preparation.connector()
        done("The connector is streaming.")
