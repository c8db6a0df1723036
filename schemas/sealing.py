"""The cipher suite, and the keys that derive from a subject's key."""

import hashlib
import os
from datetime import datetime
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

SUITE = "A256GCM-HKDF-SHA256"
NONCE_BYTES = 12
_BLOB_FORMAT = 1


class BrokenSeal(Exception):
    """The bytes were changed, or belong to another subject or row."""

    def __init__(self, message: str, subject_id: str | None = None) -> None:
        super().__init__(message)
        self.subject_id = subject_id


def derive(key: bytes, purpose: str, length: int = 32) -> bytes:
    return HKDF(hashes.SHA256(), length, salt=None, info=f"mnemolog/1/{purpose}".encode()).derive(key)


class Subject:
    """One user of one tenant, with the means to seal and hash what is theirs.

    `user_id` is None for the tenant's own subject. `not_before` is when an earlier subject with this
    user id was erased: events from before then are refused.
    """

    def __init__(
        self,
        id: str,
        tenant: str,
        user_id: str | None,
        key: bytes,
        generation: int = 1,
        not_before: datetime | None = None,
    ) -> None:
        self.id = id  # 32 hex digits
        self.tenant = tenant
        self.user_id = user_id
        self.generation = generation
        self.not_before = not_before
        self._key = key
        self._header = bytes((_BLOB_FORMAT, generation))

    def __repr__(self) -> str:
        return f"Subject({self.id})"

    def derive(self, purpose: str, length: int = 32) -> bytes:
        return derive(self._key, purpose, length)

    def write_key(self, credential: str, lease: str) -> bytes:
        """Only this credential is given this key, so an envelope that opens proves its sender."""
        return self.derive(f"write/{credential}/{lease}")

    def seal(self, plain: bytes, row: str) -> bytes:
        """Format, key generation, nonce and ciphertext, bound to the tenant, the subject and `row`."""
        nonce = os.urandom(NONCE_BYTES)
        return self._header + nonce + self._cipher.encrypt(nonce, plain, self._binding + row.encode())

    def open(self, blob: bytes, row: str) -> bytes:
        if blob[:2] != self._header:
            raise BrokenSeal(f"a row of subject {self.id} has an unknown format or key generation", self.id)
        body = 2 + NONCE_BYTES
        try:
            return self._cipher.decrypt(blob[2:body], blob[body:], self._binding + row.encode())
        except (InvalidTag, ValueError):
            raise BrokenSeal(
                f"a row of subject {self.id} does not open: it was changed or moved", self.id
            ) from None

    def hash(self, field: str, text: str, size: int = 16) -> bytes:
        """A keyed hash (BLAKE2b) by which a store can match `text` without holding it."""
        state = self._hasher.copy()
        state.update(f"{field}\0{text}".encode())
        return state.digest()[:size]

    @cached_property
    def _binding(self) -> bytes:
        return self._header + f"{self.tenant}\0{self.id}\0".encode()

    @cached_property
    def _cipher(self) -> AESGCM:
        return AESGCM(self.derive("store"))

    @cached_property
    def _hasher(self) -> "hashlib.blake2b":
        return hashlib.blake2b(key=self.derive("index"), digest_size=16)
