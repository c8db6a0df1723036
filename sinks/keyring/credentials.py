"""API keys. The keyring holds each key's record and the hash of its secret, under credentials/ID."""

import hashlib
import hmac
import re
import secrets
import time
from datetime import UTC, datetime

from mnemolog.schemas.access import SYSTEM, Credential, Role
from mnemolog.schemas.errors import NotAuthenticated
from mnemolog.schemas.fields import Source
from mnemolog.sinks.keyring.store import Store

CACHE_SECONDS = 1.0

_KEY = re.compile(r"mnemo_([0-9a-f]{16})_([A-Za-z0-9]{48})")


def system_credential(tenant: str) -> Credential:
    created = datetime.fromtimestamp(0, UTC)
    return Credential(
        id=SYSTEM, tenant=tenant, agent=SYSTEM, role="admin", trust="verified", created_at=created
    )


class Credentials:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cached: dict[str, tuple[float, Credential, str]] = {}

    def create(self, tenant: str, agent: str, role: Role, trust: Source | None = None) -> str:
        """Gives the API key, which cannot be read again."""
        id, secret = secrets.token_hex(8), secrets.token_hex(24)
        credential = Credential(
            id=id,
            tenant=tenant,
            agent=agent,
            role=role,
            trust=trust or ("verified" if role == "admin" else "user"),
            created_at=datetime.now(UTC),
        )
        self._store.put(f"credentials/{id}", credential.model_dump(mode="json") | {"hash": _hash(secret)})
        return f"mnemo_{id}_{secret}"

    def authenticate(self, key: str) -> Credential:
        match = _KEY.fullmatch(key)
        found = self._read(match[1]) if match else None
        if not match or not found or not hmac.compare_digest(found[1], _hash(match[2])):
            raise NotAuthenticated("The API key is not known. `mnemolog keys create` makes one.")
        if found[0].revoked_at is not None:
            raise NotAuthenticated("The API key is revoked. Ask an admin for a new one.")
        return found[0]

    def is_cached(self, key: str) -> bool:
        """Whether `authenticate` would answer without the store."""
        match = _KEY.fullmatch(key)
        return match is None or self._cached.get(match[1], (0.0,))[0] > time.monotonic()

    def get(self, id: str) -> Credential | None:
        """The record, revoked or not."""
        found = self._read(id)
        return found[0] if found else None

    def _read(self, id: str) -> tuple[Credential, str] | None:
        now = time.monotonic()
        cached = self._cached.get(id)
        if cached is None or cached[0] < now:
            entry = self._store.get(f"credentials/{id}")
            if entry is None:
                return None
            self._cached[id] = cached = now + CACHE_SECONDS, Credential(**entry), entry["hash"]
        return cached[1:]


def _hash(secret: str) -> str:
    """The secret is 192 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()
