"""The Debezium connector: its configuration, and its registration and health over Connect's REST API."""

import hashlib
import logging
import re
import time
from contextlib import suppress
from typing import Any

import psycopg
import requests
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from mnemolog.infra.settings import Settings
from mnemolog.infra.topics import admin_client, heartbeat_topic
from mnemolog.schemas.errors import MnemologError, ServiceUnavailable, SetupRequired
from mnemolog.schemas.network import backoff, is_loopback
from mnemolog.schemas.status import Part

_QUICK_SECONDS = 2
STALE_SECONDS = 30
_VERDICT_SECONDS = 1.0
_WATCH_SECONDS = 2.0
_verdicts: dict[tuple[str | None, str], tuple[float, Part]] = {}
PUBLICATION = "mnemolog"
HEARTBEAT_SECONDS = 1  # A start is not over until the first heartbeat.
_HEARTBEAT_PREFIX = "mnemolog-heartbeat"

logger = logging.getLogger(__name__)


def slot_name(prefix: str) -> str:
    """Slots allow fewer characters than topics do, so a prefix that had to change also gets a digest."""
    plain = re.sub(r"[^a-z0-9_]", "_", prefix.lower())[:50]
    return plain if plain == prefix else f"{plain}_{hashlib.sha256(prefix.encode()).hexdigest()[:8]}"


def postgres_url(settings: Settings) -> str:
    if settings.postgres.url is None:
        raise SetupRequired("No Postgres is known. Run `mnemolog up`, or set MNEMOLOG_POSTGRES_URL.")
    return settings.postgres.url.get_secret_value()


def postgres_parameters(settings: Settings) -> dict[str, str]:
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(postgres_url(settings)).items()}
    except ProgrammingError:  # Its message repeats the URL.
        given = None
    # A bare @ or / moves a piece of the password into the host or the port, which errors do quote.
    if given is None or "@" in given.get("host", "") or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise SetupRequired("MNEMOLOG_POSTGRES_URL is not a valid libpq URL. Percent-encode its password.")
    return given


def connector_config(settings: Settings) -> dict[str, str]:
    prefix = settings.kafka.prefix
    return {
        "name": prefix,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "tasks.max": "1",
        **_database(settings),
        "plugin.name": "pgoutput",
        "slot.name": slot_name(prefix),
        "publication.name": PUBLICATION,
        "publication.autocreate.mode": "disabled",
        "table.include.list": r"public\.subjects",
        "topic.prefix": prefix,
        "snapshot.mode": "when_needed",
        "tombstones.on.delete": "false",
        "poll.interval.ms": str(round(1000 * settings.connect.poll_seconds)),
        "retriable.restart.connector.wait.ms": "2000",
        "status.update.interval.ms": "1000",
        # An idle slot holds the WAL of the whole server. The query gives it something to move past.
        "heartbeat.interval.ms": str(HEARTBEAT_SECONDS * 1000),
        "heartbeat.action.query": f"SELECT pg_logical_emit_message(true, '{_HEARTBEAT_PREFIX}', '')",
        "message.prefix.exclude.list": _HEARTBEAT_PREFIX,
        "extended.headers.enabled": "false",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        **_routes(settings),
    }


def _database(settings: Settings) -> dict[str, str]:
    given, connect = postgres_parameters(settings), settings.connect
    if "user" not in given:
        raise SetupRequired("MNEMOLOG_POSTGRES_URL must name a user, for Debezium to connect as.")
    return {
        "database.hostname": connect.postgres_host or given.get("host", "localhost").split(",")[0],
        "database.port": str(connect.postgres_port or given.get("port", "").split(",")[0] or 5432),
        "database.user": given["user"],
        "database.dbname": given.get("dbname", given["user"]),
        # The config is stored in a topic and shown by the REST API, so it only says where the password is.
        "database.password": connect.postgres_secret,
        **{
            f"database.{key}": given[key]
            for key in ("sslmode", "sslrootcert", "sslcert", "sslkey")
            if key in given
        },
    }


def _routes(settings: Settings) -> dict[str, str]:
    """Renames Debezium's topics to ours, and keys each record by the bare text of one field."""
    kafka = settings.kafka
    routes = {
        "changes": (f"{kafka.prefix}.public.subjects", kafka.topics.changes, "id"),
        "log": (f"{kafka.prefix}.message", kafka.topics.log, "prefix"),
        "heartbeats": (f"__debezium-heartbeat.{kafka.prefix}", heartbeat_topic(kafka), "serverName"),
    }
    package = "org.apache.kafka.connect.transforms"
    config = {
        "predicates": ",".join(routes),
        "transforms": ",".join(f"{name}Key,{name}Topic" for name in routes),
    }
    for name, (source, target, key) in routes.items():
        config |= {
            f"predicates.{name}.type": f"{package}.predicates.TopicNameMatches",
            f"predicates.{name}.pattern": re.escape(source),
            f"transforms.{name}Key.type": f"{package}.ExtractField$Key",
            f"transforms.{name}Key.field": key,
            f"transforms.{name}Key.predicate": name,
            f"transforms.{name}Topic.type": f"{package}.RegexRouter",
            f"transforms.{name}Topic.regex": re.escape(source),
            f"transforms.{name}Topic.replacement": target,
        }
    return config


def register_connector(settings: Settings) -> None:
    """Idempotent. An unchanged config is not sent again, since that would restart the task."""
    if settings.connect.managed:
        return
    wanted = connector_config(settings)
    if _call(settings, "GET", "config", timeout=30) == wanted:
        revive_connector(settings)
    elif _call(settings, "PUT", "config", body=wanted, timeout=60) is None:
        raise ServiceUnavailable("Kafka Connect's REST API is not there yet, or its URL is wrong.")


def revive_connector(settings: Settings) -> bool:
    """Restarts the connector or its task if one has failed, which Connect never does by itself."""
    status = _call(settings, "GET", "status")
    if status is None or all(each["state"] != "FAILED" for each in [status["connector"], *status["tasks"]]):
        return False
    _call(settings, "POST", "restart?includeTasks=true&onlyFailed=true", timeout=30)
    return True


def watch_connector(settings: Settings) -> None:
    """For as long as the process lives. One that keeps failing is restarted ever less often."""
    failures, revived = 0, 0.0
    while True:
        time.sleep(_WATCH_SECONDS + (backoff(failures, first=1.0, most=30.0) if failures else 0.0))
        with suppress(MnemologError):  # Connect is down, which the status says.
            if revive_connector(settings):
                logger.warning("The connector had failed, and was restarted")
                failures, revived = failures + 1, time.monotonic()
            elif time.monotonic() - revived > 10.0:
                failures = 0


def remove_connector(settings: Settings) -> None:
    """With its place in the WAL, which would outlive it. The next one starts with a snapshot."""
    if settings.connect.managed or _call(settings, "PUT", "stop", timeout=60) is None:
        return
    deadline = time.monotonic() + 60
    while True:
        try:
            _call(settings, "DELETE", "offsets", timeout=60)
            break
        except MnemologError:  # Its task has not stopped yet.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
    _call(settings, "DELETE", "", timeout=60)


def connector_health(settings: Settings) -> Part:
    """Blocks for a few seconds at worst, and never raises. A verdict is reused for a second."""
    key = (settings.connect.url, settings.kafka.prefix)
    until, verdict = _verdicts.get(key, (0.0, None))
    if verdict is None or time.monotonic() >= until:
        fault = connector_fault(settings)
        verdict = Part(healthy=fault is None, detail=fault)
        _verdicts[key] = (time.monotonic() + _VERDICT_SECONDS, verdict)
    return verdict


def connector_fault(settings: Settings) -> str | None:
    """Why changes do not flow. Connect says RUNNING while Postgres is down, so more is checked."""
    try:
        if not settings.connect.managed:
            return _task_fault(settings) or _slot_fault(settings) or _heartbeat_fault(settings)
        fault = _slot_fault(settings) or _heartbeat_fault(settings)
        return fault and f"{fault} Does the connector of `mnemolog prepare --print-connector` run?"
    except MnemologError as error:
        return str(error)


def slot_is_read(settings: Settings) -> bool:
    return _slot_fault(settings) is None


def _task_fault(settings: Settings) -> str | None:
    status = _call(settings, "GET", "status")
    if status is None:
        return "The connector is not registered. Run `mnemolog prepare`."
    for name, each in [("connector", status["connector"]), *(("task", task) for task in status["tasks"])]:
        if each["state"] != "RUNNING":
            # A trace may quote a row, so it stays in Connect's log.
            return f"The {name} is {each['state']}. Kafka Connect's log says why."
    return None if status["tasks"] else "The connector has no task yet."


def _slot_fault(settings: Settings) -> str | None:
    query = "SELECT active, wal_status FROM pg_replication_slots WHERE slot_name = %s"
    try:
        with psycopg.connect(
            postgres_url(settings), connect_timeout=_QUICK_SECONDS, autocommit=True
        ) as connection:
            slot = connection.execute(query, [slot_name(settings.kafka.prefix)]).fetchone()
    except psycopg.Error:
        return "Postgres does not answer."
    if slot is None or slot[1] == "lost":
        return "The replication slot is missing or lost."
    return None if slot[0] else "Debezium is not reading the replication slot."


def _heartbeat_fault(settings: Settings) -> str | None:
    admin = admin_client(settings.kafka)
    newest = {TopicPartition(heartbeat_topic(settings.kafka), 0): OffsetSpec.max_timestamp()}  # type: ignore[no-untyped-call]
    try:
        # A client that knows no broker yet may let the next request time out.
        admin.list_topics(timeout=_QUICK_SECONDS)
        (future,) = admin.list_offsets(newest, request_timeout=_QUICK_SECONDS).values()
        sent = future.result(_QUICK_SECONDS + 1).timestamp / 1000
    except (KafkaException, TimeoutError):
        return "Kafka does not answer."
    if sent <= 0:
        return "No heartbeat has reached Kafka."
    age = time.time() - sent
    return f"The last heartbeat reached Kafka {age:.0f} s ago." if age > STALE_SECONDS else None


def _call(
    settings: Settings, method: str, path: str, body: object = None, timeout: float = _QUICK_SECONDS
) -> Any:
    """The answer's JSON, or None if there is no such connector."""
    connect = settings.connect
    if connect.url is None:
        raise SetupRequired("No Kafka Connect is known. Run `mnemolog up`, or set MNEMOLOG_CONNECT_URL.")
    password = connect.password.get_secret_value() if connect.password else ""
    try:
        with requests.Session() as session:
            session.trust_env = not is_loopback(connect.url)  # A proxy cannot reach this machine's loopback.
            answer = session.request(
                method,
                f"{connect.url}/connectors/{settings.kafka.prefix}/{path}".removesuffix("/"),
                json=body,
                auth=(connect.username, password) if connect.username else None,
                verify=str(connect.ca_file) if connect.ca_file else True,
                timeout=timeout,
            )
        if answer.status_code == 404:
            return None
        if answer.status_code in (401, 403):
            raise SetupRequired("Kafka Connect refused MNEMOLOG_CONNECT_USERNAME and its password.")
        content = answer.json() if answer.content else {}
    except OSError as error:  # The base of the errors of `requests`.
        raise ServiceUnavailable(f"Kafka Connect does not answer ({type(error).__name__}).") from None
    if answer.ok:
        return content
    refusal = SetupRequired if answer.status_code == 400 else ServiceUnavailable
    raise refusal(f"Kafka Connect answered {answer.status_code}: {content.get('message', '')[:600]}")
