"""The HTTP calls to a KV version 2 engine of Vault or OpenBao. Every failure is a fault to retry."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import orjson

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.schemas.network import is_loopback

CONNECTIONS = 16
_TIMEOUT_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class VaultAddress:
    url: str
    mount: str
    folder: str
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    namespace: str | None = None
    ca_file: Path | None = None


class Outdated(Exception):
    """A check-and-set write named another version than the current one."""


class VaultApi:
    def __init__(self, address: VaultAddress) -> None:
        self._address = address
        self._token = address.token
        try:
            tls = ssl.create_default_context(cafile=address.ca_file)
        except OSError as error:
            raise SetupRequired(f"Cannot read keyring.ca_file as PEM: {error.strerror}.") from None
        self._http = httpx.Client(
            base_url=f"{address.url}/v1/{address.mount}/",
            headers={"X-Vault-Request": "true"}
            | ({"X-Vault-Namespace": address.namespace} if address.namespace else {}),
            verify=tls,
            timeout=_TIMEOUT_SECONDS,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=CONNECTIONS),
            trust_env=not is_loopback(address.url),
        )

    def call(self, method: str, path: str, body: object = None) -> Any:
        """The answer's `data`, or None if the engine itself says that there is nothing."""
        answer = self._send(method, path, body)
        if answer.status_code == 403 and self._address.token_file:
            self._token = None  # an agent may have written a new one
            answer = self._send(method, path, body)
        if answer.status_code == 204:
            return None
        try:
            content = orjson.loads(answer.content)
            errors, data = content.get("errors"), content.get("data")
        except (ValueError, AttributeError):
            errors = data = None
        # A missing mount and a proxy's error page are 404 too, and must not pass for a missing entry.
        if answer.status_code in (200, 404) and (isinstance(data, dict) or errors == []):
            return data
        if answer.status_code == 400 and "did not match the current version" in str(errors):
            raise Outdated
        raise _unavailable(self._explain(answer.status_code))

    def close(self) -> None:
        self._http.close()

    def _send(self, method: str, path: str, body: object) -> httpx.Response:
        headers = {"X-Vault-Token": self._current_token()}
        content = None if body is None else orjson.dumps(body)
        try:
            try:
                return self._http.request(method, path, content=content, headers=headers)
            except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                # The server closed an idle connection as it was taken. Every call is safe to repeat.
                return self._http.request(method, path, content=content, headers=headers)
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise _unavailable("its certificate is not trusted: check keyring.ca_file") from None
            raise _unavailable(type(error).__name__) from None

    def _current_token(self) -> str:
        token = self._token
        if token is None and self._address.token_file:
            try:
                token = self._address.token_file.read_text("latin-1").strip()
            except OSError as error:
                raise _unavailable(f"cannot read keyring.token_file: {error.strerror}") from None
        if not token or not token.isascii() or not token.isprintable():
            raise _unavailable("its token is empty or malformed")
        self._token = token
        return token

    def _explain(self, status: int) -> str:
        causes = {
            307: "a standby answered: point keyring.url at the active server",
            403: "it refused the token: check its expiry, its policy and keyring.mount",
            404: f"no secrets engine is mounted at {self._address.mount}",
            503: "it is sealed or not ready",
        }
        return causes.get(status, f"it answered {status}")


def _unavailable(cause: str) -> ServiceUnavailable:
    return ServiceUnavailable(f"The keyring is unavailable (Vault: {cause}); retry later.")
