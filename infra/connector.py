"""Registers, revives and judges the Debezium connector, over Kafka Connect's REST API."""

import ipaddress
import time
from typing import Any
from urllib.parse import urlsplit

import psycopg
import requests
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from mnemolog.infra.connector_config import connector_config, postgres_url, slot_name
from mnemolog.infra.settings import Settings
from mnemolog.infra.topics import admin_client, heartbeat_topic
from mnemolog.schemas.errors import MnemologError, ServiceUnavailable, SetupRequired
from mnemolog.schemas.status import Part

QUICK = 2
STALE_SECONDS = 30
_VERDICT_SECONDS = 1.0
_verdicts: dict[tuple[str | None, str], tuple[float, Part]] = {}


def register_connector(settings: Settings) -> None:
    """Idempotent. An unchanged config is not sent again, since that would restart the task."""
    wanted = connector_config(settings) | {"name": settings.kafka.prefix}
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


def remove_connector(settings: Settings) -> None:
    """With its place in the WAL, which would outlive it. The next one starts with a snapshot."""
    if _call(settings, "PUT", "stop", timeout=60) is None:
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
    """Why changes do not flow. Connect says RUNNING while Postgres is away, so its word is not enough."""
    try:
        return _task_fault(settings) or _slot_fault(settings) or _heartbeat_fault(settings)
    except MnemologError as error:
        return str(error)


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
        with psycopg.connect(postgres_url(settings), connect_timeout=QUICK, autocommit=True) as connection:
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
        admin.list_topics(timeout=QUICK)
        (future,) = admin.list_offsets(newest, request_timeout=QUICK).values()
        sent = future.result(QUICK + 1).timestamp / 1000
    except (KafkaException, TimeoutError):
        return "Kafka does not answer."
    if sent <= 0:
        return "No heartbeat has reached Kafka."
    age = time.time() - sent
    return f"The last heartbeat reached Kafka {age:.0f} s ago." if age > STALE_SECONDS else None


def _call(settings: Settings, method: str, path: str, body: object = None, timeout: float = QUICK) -> Any:
    """The answer's JSON, or None if there is no such connector."""
    connect = settings.connect
    if connect.url is None:
        raise SetupRequired("No Kafka Connect is known. Run `mnemolog up`, or set MNEMOLOG_CONNECT_URL.")
    password = connect.password.get_secret_value() if connect.password else ""
    try:
        with requests.Session() as session:
            session.trust_env = not _is_loopback(connect.url)  # A proxy cannot reach this machine's loopback.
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


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
