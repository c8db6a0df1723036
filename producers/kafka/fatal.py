"""The errors after which a Kafka client must be replaced."""

from confluent_kafka import KafkaError


def is_fatal(error: KafkaError) -> bool:
    """An idempotent producer does not recover from these, as when a broker has lost its data."""
    return error.fatal() or error.code() == KafkaError._FATAL
