"""An admin's work on a tenant's API keys, the same by route and by command."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from mnemolog.schemas.access import Credential, Key, NewKey, Rights
from mnemolog.schemas.errors import InvalidRequest, NotFound, NotPermitted, ServiceUnavailable, SetupRequired
from mnemolog.schemas.fields import TRUST, Source
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.credentials import CACHE_SECONDS, default_trust


def describe_key(keyring: Keyring, credential: Credential) -> Key:
    return Key(
        **credential.model_dump(exclude={"user_hash", "revoked_offsets"}),
        one_user=credential.user_hash is not None,
        user_id=keyring.subjects.user_of(credential),
    )


@dataclass(frozen=True, slots=True)
class KeyDesk:
    """Reaches only the keys of the admin's own tenant."""

    keyring: Keyring
    admin: Credential
    end_offsets: Callable[[], dict[int, int]]  # of the events topic
    record: Callable[[str, Key], None]  # for the audit, after each act

    def create(self, rights: Rights) -> NewKey:
        tenant = self.admin.tenant
        if rights.trust is not None:
            self._require_trust(rights.trust)
        trust = rights.trust or min(default_trust(rights.role), self.admin.trust, key=TRUST.__getitem__)
        if rights.user_id is not None:
            self.keyring.subjects.ensure(tenant, [rights.user_id])
        credentials = self.keyring.credentials
        return self._issued(
            credentials.create(tenant, rights.agent, rights.role, trust, rights.groups, rights.user_id)
        )

    def all(self) -> list[Key]:
        return [describe_key(self.keyring, c) for c in self.keyring.credentials.of_tenant(self.admin.tenant)]

    def get(self, id: str) -> Key:
        return describe_key(self.keyring, self._find(id))

    def rotate(self, id: str, keep_old: bool) -> NewKey:
        old = self._find(id)
        if old.revoked_at is not None:
            raise InvalidRequest("This key is revoked. Create a new one.")
        self._require_trust(old.trust)
        new = self._issued(self.keyring.credentials.create_like(old))
        if not keep_old:
            self.revoke(id)
        return new

    def revoke(self, id: str) -> Key:
        """Returns once every service and worker refuses the key."""
        if self._find(id).revoked_at is None:
            try:
                offsets = self.end_offsets()
            except (ServiceUnavailable, SetupRequired):
                offsets = {}  # a leaked key cannot wait for Kafka: all of its undecided records are refused
            self.keyring.credentials.revoke(id, offsets)
            self.record("key.revoke", self.get(id))
        time.sleep(CACHE_SECONDS)
        return self.get(id)

    def _issued(self, secret: str) -> NewKey:
        key = describe_key(self.keyring, self.keyring.credentials.authenticate(secret))
        self.record("key.create", key)
        return NewKey(**key.model_dump(), key=secret)

    def _find(self, id: str) -> Credential:
        found = self.keyring.credentials.get(id) if id.isascii() and id.isalnum() else None
        if found is None or found.tenant != self.admin.tenant:
            raise NotFound("The tenant has no key with this id. `mnemolog keys list` shows them.")
        return found

    def _require_trust(self, trust: Source) -> None:
        if TRUST[trust] > TRUST[self.admin.trust]:
            raise NotPermitted(f"trust: a key that is {self.admin.trust} cannot make one that is {trust}")
