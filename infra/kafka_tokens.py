"""OAuth's client credentials grant for Faust's Kafka client. librdkafka and Java have their own."""

import asyncio
import threading
import time

import requests
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from mnemolog.infra.settings import KafkaSettings
from mnemolog.schemas.network import is_loopback

_TIMEOUT_SECONDS = 10
# A token is used for this share of its life, so that it does not run out as a connection opens.
_USED_SHARE = 0.5


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._token, self._until = "", 0.0
        self._fetching = threading.Lock()  # Faust connects from several event loops.

    async def token(self) -> str:
        return await asyncio.to_thread(self._current)

    def extensions(self) -> dict[str, str]:
        return self._kafka.extensions

    def _current(self) -> str:
        with self._fetching:
            if (asked := time.monotonic()) >= self._until:
                self._token, seconds = self._fetch()
                self._until = asked + seconds * _USED_SHARE
            return self._token

    def _fetch(self) -> tuple[str, float]:
        """It fails as a lost connection does, which the client tries again."""
        kafka, url = self._kafka, str(self._kafka.token_url)
        secret = kafka.password.get_secret_value() if kafka.password else ""
        try:
            with requests.Session() as session:
                session.trust_env = not is_loopback(url)
                answer = session.post(
                    url,
                    {"grant_type": "client_credentials", "scope": kafka.token_scope},
                    auth=(str(kafka.username), secret),
                    timeout=_TIMEOUT_SECONDS,
                    allow_redirects=False,
                )
            if answer.status_code == 200:
                granted = answer.json()
                return str(granted["access_token"]), float(granted.get("expires_in", 0))
            cause = f"HTTP {answer.status_code}"
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = type(error).__name__
        raise KafkaConnectionError(f"kafka.token_url gave no token ({cause})")
