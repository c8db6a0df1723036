"""API keys. The keyring has each key's record and the hash of its secret, under credentials/ID."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from mnemolog.schemas.access import SYSTEM, Credential, Role
from mnemolog.schemas.errors import NotAuthenticated
from mnemolog.schemas.fields import Source
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Store

CACHE_SECONDS = 1.0

_KEY = re.compile(r"mnemo_([0-9a-f]{16})_([A-Za-z0-9]{48})")


def system_credential(tenant: str) -> Credential:
    created = datetime.fromtimestamp(0, UTC)
    return Credential(
        id=SYSTEM, tenant=tenant, agent=SYSTEM, role="admin", trust="verified", created_at=created
    )


def default_trust(role: Role) -> Source:
    return "verified" if role == "admin" else "user"


class Credentials:
    def __init__(self, store: Store, root: Root) -> None:
        self._store = store
        self._root = root
        self._cached: dict[str, tuple[float, Credential, str]] = {}

    def create(
        self,
        tenant: str,
        agent: str,
        role: Role,
        trust: Source | None = None,
        groups: Sequence[str] = (),
        user_id: str | None = None,
    ) -> str:
        """Gives the API key, which cannot be read again."""
        return self.create_like(
            Credential(
                id="",
                tenant=tenant,
                agent=agent,
                role=role,
                trust=trust or default_trust(role),
                groups=tuple(dict.fromkeys(groups)),
                user_hash=None if user_id is None else self._root.link(tenant, user_id),
                created_at=datetime.now(UTC),
            )
        )

    def create_like(self, rights: Credential) -> str:
        """A new API key with the same rights."""
        id, secret = secrets.token_hex(8), secrets.token_hex(24)
        fresh = {"id": id, "created_at": datetime.now(UTC), "revoked_at": None, "revoked_offsets": None}
        self._write(rights.model_copy(update=fresh), _hash(secret))
        return f"mnemo_{id}_{secret}"

    def revoke(self, id: str, offsets: dict[int, int]) -> None:
        """Its producers' records count only before `offsets`. Other processes follow in `CACHE_SECONDS`."""
        self._cached.pop(id, None)
        found = self._read(id)
        if found is not None and found[0].revoked_at is None:
            ended = {"revoked_at": datetime.now(UTC), "revoked_offsets": offsets}
            self._write(found[0].model_copy(update=ended), found[1])

    def drop_revoked_offsets(self) -> None:
        """For a new events topic, in which no record of a revoked key counts."""
        for id in self._store.names("credentials"):
            self._cached.pop(id, None)
            if (found := self._read(id)) and found[0].revoked_offsets:
                self._write(found[0].model_copy(update={"revoked_offsets": {}}), found[1])

    def of_tenant(self, tenant: str) -> list[Credential]:
        """Revoked or not, the oldest first."""
        entries = (self._store.get(f"credentials/{id}") for id in self._store.names("credentials"))
        found = [Credential(**entry) for entry in entries if entry and entry["tenant"] == tenant]
        return sorted(found, key=lambda credential: credential.created_at)

    def authenticate(self, key: str) -> Credential:
        match = _KEY.fullmatch(key)
        found = self._read(match[1]) if match else None
        if not match or not found or not hmac.compare_digest(found[1], _hash(match[2])):
            raise NotAuthenticated("The API key is not known. `mnemolog keys create` makes one.")
        return _unrevoked(found[0])

    def confirm(self, credential: Credential) -> Credential:
        """Read it again, past the cache. Raises if it has just been revoked."""
        self._cached.pop(credential.id, None)
        return self.check(credential)

    def check(self, credential: Credential) -> Credential:
        """Raises if it has been revoked since it was admitted."""
        return _unrevoked(self.get(credential.id) or credential)

    def drop_cached(self) -> None:
        self._cached.clear()

    def is_cached(self, key: str) -> bool:
        """Whether `authenticate` would answer without the store."""
        match = _KEY.fullmatch(key)
        return match is None or self._cached.get(match[1], (0.0,))[0] > time.monotonic()

    def get(self, id: str) -> Credential | None:
        """The record, revoked or not."""
        found = self._read(id)
        return found[0] if found else None

    def _write(self, credential: Credential, hashed: str) -> None:
        self._store.put(f"credentials/{credential.id}", credential.model_dump(mode="json") | {"hash": hashed})
        self._cached.pop(credential.id, None)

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


def _unrevoked(credential: Credential) -> Credential:
    if credential.revoked_at is None:
        return credential
    error = NotAuthenticated("The API key is revoked. Ask an admin for a new one.")
    error.revoked_offsets = credential.revoked_offsets
    raise error
