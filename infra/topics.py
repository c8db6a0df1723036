"""Creates the Kafka topics, keeps their settings current, and grants the limited logins their rights."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from mnemolog.infra.settings import KafkaSettings
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired

# The SASL users whose logins the service hands out: to writers, and to compliance and admin keys.
AGENT, COMPLIANCE = "agent", "compliance"
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
_REFUSALS = {
    KafkaError._AUTHENTICATION: "refused the user name or password, or the SASL mechanism",
    KafkaError._SSL: "failed the TLS handshake. Check MNEMOLOG_KAFKA_CA_FILE and the security protocol",
}

_client_log = logging.getLogger("mnemolog.kafka.admin")
_client_log.addHandler(logging.NullHandler())


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    partitions: int
    config: dict[str, str]


def heartbeat_topic(kafka: KafkaSettings) -> str:
    return f"{kafka.prefix}.heartbeats"


def wanted_topics(kafka: KafkaSettings, replicas: int) -> list[Topic]:
    names = kafka.topics
    # Kafka deletes whole segments, and a segment that gets a record now and then never fills.
    kept = {
        "cleanup.policy": "delete",
        "retention.ms": str(kafka.retention_days * DAY_MS or -1),
        "segment.ms": str(DAY_MS),
        # Else a producer whose clock is far behind or ahead decides when a segment goes.
        "message.timestamp.type": "LogAppendTime",
    }
    # Kafka acknowledges before it syncs, and relies on replicas for the rest.
    synced = kept | {"flush.messages": "1"} if replicas == 1 else kept
    brief = kept | {"retention.ms": str(HOUR_MS), "segment.ms": str(HOUR_MS)}
    # Debezium's topics are synced too: once Kafka has acknowledged a change, the slot lets go of it.
    durable = (
        names.deletes,
        names.delete_receipts,
        names.erasure_results,
        names.dead_letters,
        names.changes,
        names.log,
    )
    # Age must never take an undecided event, so compliance/recovery/trim.py removes the decided ones instead.
    until_trimmed = synced | {"retention.ms": "-1", "segment.ms": str(HOUR_MS)}
    return [
        Topic(names.events, kafka.partitions, until_trimmed),
        *(Topic(name, kafka.partitions, synced) for name in durable),
        Topic(heartbeat_topic(kafka), 1, brief),
    ]


def wanted_acls(kafka: KafkaSettings) -> list[AclBinding]:
    names = kafka.topics
    rules: list[tuple[str, str, str, str, str, str]] = []
    if kafka.agent_password:
        rules.append((AGENT, "allow", "write", "topic", "literal", names.events))
    if kafka.compliance_password:
        # A bridge's topics may have any name. So all are allowed, and ours are then denied one by one.
        usable = {names.deletes: "read", names.erasure_results: "read", names.delete_receipts: "write"}
        for operation in ("read", "write", "create"):
            rules.append((COMPLIANCE, "allow", operation, "topic", "literal", "*"))
            ours = (each.name for each in wanted_topics(kafka, 1) if usable.get(each.name) != operation)
            rules += [(COMPLIANCE, "deny", operation, "topic", "literal", name) for name in ours]
        for start in ("__", f"{kafka.prefix}.connect-"):
            rules.append((COMPLIANCE, "deny", "all", "topic", "prefixed", start))
        rules.append((COMPLIANCE, "allow", "read", "group", "prefixed", f"{names.deletes}."))
    return [
        AclBinding(kind, name, pattern, f"User:{user}", "*", operation, permission)
        for user, permission, operation, kind, pattern, name in rules
    ]


def admin_client(
    kafka: KafkaSettings, on_error: Callable[[KafkaError], None] = lambda _: None
) -> AdminClient:
    """`on_error` hears of failed connections, when the client is polled."""
    if not kafka.servers:
        raise SetupRequired("No Kafka is known. Run `mnemolog up`, or set MNEMOLOG_KAFKA_SERVERS.")
    config: dict[str, Any] = {**kafka.client_config(), "enable.metrics.push": False, "error_cb": on_error}
    try:
        return AdminClient(config, logger=_client_log)
    except KafkaException as error:
        raise SetupRequired(f"Correct the Kafka settings: {error.args[0].str()}") from None


def ensure_topics(kafka: KafkaSettings, timeout: float = 15.0) -> None:
    """Idempotent. A topic that exists keeps its partitions, since they hold each subject's order."""
    refusals: set[int] = set()
    admin = admin_client(kafka, lambda error: refusals.add(error.code()))
    try:
        cluster = admin.list_topics(timeout=timeout)
        # Not the cluster's default, which is one replica unless someone has changed it.
        replicas = kafka.replication or min(3, len(cluster.brokers))
        if (events := cluster.topics.get(kafka.topics.events)) and events.partitions:
            replicas = min(len(each.replicas) for each in events.partitions.values())
        wanted = wanted_topics(kafka, replicas)
        _create(admin, [each for each in wanted if each.name not in cluster.topics], replicas, timeout)
        _configure(admin, [each for each in wanted if each.name in cluster.topics], timeout)
        _grant(admin, wanted_acls(kafka), timeout)
    except KafkaException as error:
        cause = error.args[0]
        admin.poll(0)
        for code in refusals & _REFUSALS.keys():
            raise ServiceUnavailable(f"Kafka at {kafka.servers} {_REFUSALS[code]}.") from None
        if (
            cause.code() < 0 or cause.retriable()
        ):  # Negative codes are the client's own: time-outs, transport.
            raise ServiceUnavailable(
                f"Kafka at {kafka.servers} does not answer ({cause.str()}). "
                "Check its address, and the TLS and SASL settings."
            ) from None
        raise SetupRequired(f"Kafka refused to set up a topic: {cause.str()}") from None


def _create(admin: AdminClient, topics: list[Topic], replicas: int, timeout: float) -> None:
    # By default a leader that has lost its followers still acknowledges alone.
    quorum = {"min.insync.replicas": "2"} if replicas > 2 else {}
    new = [NewTopic(each.name, each.partitions, replicas, config=each.config | quorum) for each in topics]
    for future in admin.create_topics(new, request_timeout=timeout).values() if new else ():
        try:
            future.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise


def _grant(admin: AdminClient, acls: list[AclBinding], timeout: float) -> None:
    """Where we may not grant, the cluster's administrator does."""
    for future in admin.create_acls(acls, request_timeout=timeout).values() if acls else ():
        try:
            future.result()
        except KafkaException as error:
            if error.args[0].code() not in (
                KafkaError.CLUSTER_AUTHORIZATION_FAILED,
                KafkaError.SECURITY_DISABLED,
            ):
                raise


def _configure(admin: AdminClient, topics: list[Topic], timeout: float) -> None:
    """Alters only what differs, so that topics made by an administrator need no right to alter."""
    wanted = {each.name: each.config for each in topics}
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in wanted]
    described = admin.describe_configs(resources, request_timeout=timeout) if resources else {}
    for resource, future in described.items():
        current = future.result()
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in wanted[resource.name].items()
            if key not in current or current[key].value != value
        ]
        if entries:
            change = ConfigResource(ResourceType.TOPIC, resource.name, incremental_configs=entries)
            for altered in admin.incremental_alter_configs([change], request_timeout=timeout).values():
                altered.result()
