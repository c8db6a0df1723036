"""Where each processor's consumer group stands."""

from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import AdminClient

from mnemolog.schemas.status import Stage
from mnemolog.sinks.kafka import Kafka

_TIMEOUT = 2.0


def count_workers(kafka: Kafka) -> dict[str, int]:
    """By processor, for those that have ever run."""
    prefix = kafka.topics.group("")
    with kafka.group_admin() as admin:
        return {
            group.removeprefix(prefix): len(members) for group, members in _members(admin, prefix).items()
        }


def read_standings(kafka: Kafka) -> dict[str, Stage]:
    """Likewise."""
    prefix = kafka.topics.group("")
    with kafka.group_admin() as admin:
        bounds: dict[str, tuple[dict[int, int], dict[int, int]]] = {}
        standings = {}
        for group, members in _members(admin, prefix).items():
            asked = [ConsumerGroupTopicPartitions(group)]
            answer = admin.list_consumer_group_offsets(asked, request_timeout=_TIMEOUT)[group].result()
            done = {(place.topic, place.partition): place.offset for place in answer.topic_partitions}
            topics = {topic for topic, _ in done}
            topics.update(place.topic for member in members for place in member.assignment.topic_partitions)
            lag = 0
            for topic in topics:
                if topic not in bounds:
                    bounds[topic] = kafka.starts(topic), kafka.offsets(topic)
                starts, ends = bounds[topic]
                lag += sum(max(0, end - max(starts[p], done.get((topic, p), 0))) for p, end in ends.items())
            handled = sum(max(0, offset) for offset in done.values())
            standings[group.removeprefix(prefix)] = Stage(workers=len(members), handled=handled, lag=lag)
    return standings


def _members(admin: AdminClient, prefix: str) -> dict[str, list[Any]]:
    listed = admin.list_consumer_groups(request_timeout=_TIMEOUT).result()
    groups = sorted(group.group_id for group in listed.valid if group.group_id.startswith(prefix))
    # Not the groups of tenants' own sinks and bridges, whose names have the tenant's.
    groups = [group for group in groups if "." not in group.removeprefix(prefix)]
    described = admin.describe_consumer_groups(groups, request_timeout=_TIMEOUT) if groups else {}
    return {group: description.result().members for group, description in described.items()}
