"""The keyring's own secret, from which its hashes and its signing key derive."""

import hmac
import os
from functools import cached_property

import orjson
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.sealing import derive
from mnemolog.sinks.keyring.store import Store

FORMAT = 1


class Root:
    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _secret(self) -> bytes:
        entry = self._store.get("root") or self._store.create(
            "root", {"format": FORMAT, "secret": os.urandom(32).hex()}
        )
        if entry["format"] != FORMAT:
            raise SetupRequired(f"The keyring has format {entry['format']}: upgrade mnemolog to open it.")
        return bytes.fromhex(entry["secret"])

    @property
    def id(self) -> str:
        """Names this keyring, and reveals nothing of its secret."""
        return self.hash("id")

    @cached_property
    def signing_key(self) -> Ed25519PrivateKey:
        """Signs certificates and checkpoints."""
        return Ed25519PrivateKey.from_private_bytes(self.derive("signing"))

    def derive(self, purpose: str) -> bytes:
        return derive(self._secret, purpose)

    def hash(self, *parts: str | None) -> str:
        """A keyed hash, as 32 hex digits."""
        return hmac.digest(self._secret, orjson.dumps(parts), "sha256")[:16].hex()

    def link(self, tenant: str, user_id: str | None) -> str:
        """Stands for a user id in the keyring's paths."""
        return self.hash("link", tenant, user_id)

    def tenant_link(self, tenant: str) -> str:
        """Stands for all of a tenant's user ids."""
        return self.hash("tenant", tenant)

    def receipt_token(self, erasure_id: str, subject_id: str, sink: str) -> str:
        """Only that sink is given it, so no other client of Kafka can answer in its name."""
        return self.hash("receipt", erasure_id, subject_id, sink)

    def new_subject_id(self) -> str:
        """Random, with a tag by which `issued` tells a lost key from an id that someone made up."""
        stem = os.urandom(12).hex()
        return stem + self.hash("subject", stem)[:8]

    def issued(self, subject_id: str) -> bool:
        return hmac.compare_digest(subject_id[24:], self.hash("subject", subject_id[:24])[:8])
