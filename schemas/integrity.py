"""Checkpoints, and verifying, replaying and reconciling, which go through the subjects a page at a time.

A checkpoint is a signed statement of how long each of a tenant's chains was, and how it ended.
It names no person.
"""

import base64
import hashlib
from collections.abc import Iterable
from datetime import UTC
from typing import Annotated, Literal, Self

import orjson
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import AwareDatetime, Field

from mnemolog.schemas.fields import Answer, Id, Name, Request

ACTS = "acts"
_PURPOSE = b"mnemolog.checkpoint.v1\n"

# A subject's id or "acts", the position of its last entry, and that entry's hash.
ChainHead = tuple[
    Annotated[str, Field(pattern=rf"^([0-9a-f]{{32}}|{ACTS})$")],
    Annotated[int, Field(ge=1, lt=2**63)],
    Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")],
]


class Checkpoint(Answer):
    version: Literal[1] = 1
    tenant: str
    number: int = Field(description="Rises with each of the tenant's checkpoints.")
    time: AwareDatetime
    digest: str = Field(description="SHA-256 of a line `CHAIN POSITION HASH` for each head, in order.")
    public_key: str = Field(description="Ed25519, in base64.")
    signature: str
    heads: list[ChainHead] = Field(default_factory=list, description="Each is [chain, position, hash].")

    def message(self) -> bytes:
        """What is signed."""
        when = self.time.astimezone(UTC).isoformat(timespec="microseconds")
        fields = {"tenant": self.tenant, "number": self.number, "time": when, "digest": self.digest}
        return _PURPOSE + orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)

    def fault(self, public_key: str) -> str | None:
        """Why it cannot be trusted, if it cannot. It needs no server."""
        try:
            key = Ed25519PublicKey.from_public_bytes(base64.b64decode(public_key))
            key.verify(base64.b64decode(self.signature), self.message())
        except (InvalidSignature, ValueError, OverflowError, orjson.JSONEncodeError):
            return "its signature is not by this deployment's key"
        return None if digest_of(self.heads) == self.digest else "its heads are not those that were signed"


def digest_of(heads: Iterable[ChainHead]) -> str:
    digest = hashlib.sha256()
    for chain, position, hashed in heads:
        digest.update(f"{chain} {position} {hashed}\n".encode())
    return digest.hexdigest()


MAX_HEADS = 10_000
MAX_LISTED = 1_000
NO_DIGEST = "0" * 64


class SweepRequest(Request):
    user_id: Id | None = Field(None, description="This user alone.")
    tenant: Name | None = Field(
        None, description="For an admin of the default tenant, who otherwise sweeps every tenant."
    )
    cursor: str | None = Field(None, pattern=r"^[0-9a-f]{32}$", description="The last page's `next_cursor`.")


class RepairRequest(SweepRequest):
    dry_run: bool = Field(False, description="Compare, and change nothing.")


class HeadsRequest(Request):
    tenant: Name
    heads: list[ChainHead] = Field(max_length=MAX_HEADS, description="From a checkpoint kept elsewhere.")


class CheckpointRequest(Request):
    tenant: Name | None = Field(None, description="For an admin of the default tenant.")
    accept_damage: bool = Field(False, description="Sign the chains as they stand. It needs an admin's key.")


class Damage(Answer):
    kind: str = Field(
        description="`changed`, `dropped`, `added`, `reordered`, `cut_short`, `removed` or `rewritten`."
    )
    tenant: str
    chain: str = Field(description="A subject's id, `acts` or `checkpoint`.")
    user_id: str | None = Field(None, description="The subject's user, if it is of the caller's tenant.")
    position: int | None = Field(None, description="The first entry that it concerns.")
    detail: str


class Sweep(Answer):
    """One page's findings or, added up by the SDK, those of all."""

    subjects: int = 0
    total: int | None = Field(None, description="The subjects that all pages cover. The first page has it.")
    next_cursor: str | None = None

    def add(self, page: Self) -> None:
        for name, value in page:
            if name == "next_cursor":
                self.next_cursor = value
            elif name.endswith("digest"):
                setattr(self, name, add_digests(getattr(self, name), value))
            elif isinstance(value, list):
                held = getattr(self, name)
                held += [each for each in value if each not in held][: MAX_LISTED - len(held)]
            elif isinstance(value, int) and name != "total":
                setattr(self, name, getattr(self, name) + value)


class Verification(Sweep):
    entries: int = Field(0, description="Events and operators' acts.")
    erased: int = Field(0, description="Subjects whose chains are left without their content.")
    checkpoints: int = 0
    damage: list[Damage] = Field(default_factory=list, description="The first 1,000 places.")
    public_key: str = Field(description="The key that signs checkpoints.")

    @property
    def ok(self) -> bool:
        return not self.damage


class Reconciliation(Sweep):
    vectors: int = Field(0, description="Rows that Milvus should hold.")
    missing: int = Field(0, description="Of those, the ones that it lacked.")
    stale: int = Field(0, description="The ones that it held at another version.")
    extra: int = Field(0, description="Rows that it should not have held.")
    unembedded: int = Field(0, description="Memories whose vector Postgres itself had lost.")

    @property
    def differences(self) -> int:
        return self.missing + self.stale + self.extra + self.unembedded


class Replay(Sweep):
    events: int = 0
    memories: int = 0
    differing: int = Field(0, description="Stored memories that were missing, changed or not in the log.")
    log_digest: str = Field(NO_DIGEST, description="Of the memories that the log gives.")
    before_digest: str = Field(NO_DIGEST, description="Of the stored memories, at the same moment.")
    after_digest: str = Field(NO_DIGEST, description="Of the stored memories, once repaired.")
    damage: list[Damage] = Field(default_factory=list, description="These subjects were left as they were.")

    @property
    def ok(self) -> bool:
        return not self.damage and self.after_digest == self.log_digest


class Reperception(Sweep):
    withdrawn: int = Field(0, description="Facts that today's rules do not find.")
    changed: int = Field(0, description="Facts that get another value.")
    added: int = Field(0, description="Facts that the rules had missed.")
    turns: int = Field(0, description="Turns that come back, give way, or lose a false link.")
    read: int = Field(0, description="Turns that are queued for the learned reader.")


def add_digests(first: str, second: str) -> str:
    """The digest of a set is the sum of its members', so pages and subjects add up in any order."""
    return f"{(int(first, 16) + int(second, 16)) % 2**256:064x}"
