"""The settings of the producer's Kafka client."""

from collections.abc import Mapping
from typing import Any

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.lease import KafkaLogin
from mnemolog.schemas.topics import DELIVERY_PROPERTIES, PRODUCER_CONFIG

_VARIABLES = {
    "MNEMOLOG_KAFKA_SECURITY_PROTOCOL": "security.protocol",
    "MNEMOLOG_KAFKA_SASL_MECHANISM": "sasl.mechanism",
    "MNEMOLOG_KAFKA_USERNAME": "sasl.username",
    "MNEMOLOG_KAFKA_PASSWORD": "sasl.password",
    "MNEMOLOG_KAFKA_CA_FILE": "ssl.ca.location",
    "MNEMOLOG_KAFKA_CERT_FILE": "ssl.certificate.location",
    "MNEMOLOG_KAFKA_KEY_FILE": "ssl.key.location",
}
_DEFAULTS = {
    "client.id": "mnemolog-producer",
    # A record that times out goes back into the buffer, and is sent again under a fresh lease.
    "message.timeout.ms": 10_000,
    "reconnect.backoff.max.ms": 1_000,
    # Only what is critical: other faults are logged once each, as the cause of a delay.
    "log_level": 2,
}


def kafka_config(extra: Mapping[str, Any] | None, environ: Mapping[str, str]) -> dict[str, Any]:
    """`bootstrap.servers` is left out unless `extra` has it: a lease names the brokers."""
    config: dict[str, Any] = {**PRODUCER_CONFIG, **_DEFAULTS}
    for name in DELIVERY_PROPERTIES:
        if extra and name in extra and extra[name] != config.get(name):
            raise InvalidRequest(f"kafka: {name} cannot be changed, since delivery in order depends on it")
    config |= {name: environ[variable] for variable, name in _VARIABLES.items() if environ.get(variable)}
    config |= extra or {}
    if str(config.get("security.protocol")).upper().startswith("SASL") and "sasl.mechanisms" not in config:
        config.setdefault("sasl.mechanism", "PLAIN")
    return config


def for_brokers(config: Mapping[str, Any], servers: str, login: KafkaLogin | None) -> dict[str, Any]:
    """`config`, over the brokers and the login that the service named. Other brokers never get that login."""
    named = {"bootstrap.servers": servers}
    chosen = str(config.get("bootstrap.servers", servers))
    if login and servers in (chosen, chosen.replace("localhost", "127.0.0.1")):
        named |= {
            "security.protocol": login.security_protocol,
            "sasl.mechanism": login.sasl_mechanism,
            "sasl.username": login.username,
            "sasl.password": login.password,
        }
    return named | dict(config)
