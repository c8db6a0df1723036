import pytest

from mnemolog.producers.kafka.config import for_brokers
from mnemolog.schemas.lease import KafkaLogin

LOGIN = KafkaLogin(security_protocol="SASL_PLAINTEXT", sasl_mechanism="PLAIN", username="agent", password="p")


@pytest.mark.parametrize(
    ("own", "password"),
    [
        ({}, "p"),
        ({"bootstrap.servers": "localhost:9092"}, "p"),
        ({"sasl.password": "mine"}, "mine"),
        ({"bootstrap.servers": "other.test:9092"}, None),
    ],
)
def test_the_services_login_goes_only_to_its_brokers_and_yields_to_the_callers(own, password):
    assert for_brokers(own, "127.0.0.1:9092", LOGIN).get("sasl.password") == password
