import asyncio

import pytest
from aiokafka.errors import KafkaConnectionError

from mnemolog.infra.kafka_tokens import TokenProvider
from mnemolog.infra.settings import KafkaSettings
from tests.identity_provider import CLIENT, SCOPE, SECRET, IdentityProvider


@pytest.fixture(scope="module")
def provider():
    with IdentityProvider() as provider:
        yield provider


def tokens(provider, secret=SECRET):
    return TokenProvider(
        KafkaSettings(username=CLIENT, password=secret, token_url=provider.url, token_scope=SCOPE)
    )


@pytest.mark.parametrize(("lifetime", "distinct"), [(3600, 1), (0, 2)])
def test_a_token_is_used_again_only_while_it_lasts(provider, lifetime, distinct):
    provider.lifetime, ours = lifetime, tokens(provider)
    assert len({asyncio.run(ours.token()) for _ in range(2)}) == distinct


def test_a_refusal_is_named_without_the_secret(provider):
    with pytest.raises(KafkaConnectionError, match=r"token_url gave no token \(HTTP 401\)$"):
        asyncio.run(tokens(provider, "wrong").token())
