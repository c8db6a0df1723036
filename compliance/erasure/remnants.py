"""What a certificate says remains after an erasure, and until when."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from mnemolog.schemas.certificate import Remnant
from mnemolog.schemas.erasure import Deletion, Terms
from mnemolog.schemas.lease import LEASE_SECONDS

# Kafka deletes a segment when its newest record is past the retention. A segment spans a day at most, and
# the hour is for the broker's look at it.
_SEGMENT = timedelta(days=1, hours=1)
# A Milvus server is asked to compact once a day, may skip a segment once, and then collects its garbage.
_COMPACTION = timedelta(days=2, hours=6)


def remnants(terms: Terms, deletion: Deletion, purged_at: datetime, *, outside: bool) -> Iterator[Remnant]:
    if deletion.scope in ("user", "tenant") and not deletion.no_user_id:
        yield _tombstone(terms, deletion)
    if deletion.found_nothing:
        detail = "This request's entry in the ledger, which has no text and no user id."
        yield Remnant(what="audit_log", detail=detail, until=None)
        return
    lease_ends = purged_at + timedelta(seconds=LEASE_SECONDS)
    leaves_kafka = lease_ends + timedelta(terms.retention_days) + _SEGMENT if terms.retention_days else None
    keys = ["The key that opens them is destroyed."] if deletion.destroys_keys else []
    if deletion.mentioning:
        keys.append("Those of other users' memories can be opened with those users' keys.")
    key = " ".join(keys) or "The user's key would open them; erasing the user destroys it."
    yield Remnant(
        what="kafka",
        detail=f"Sealed events and changes, and keyed hashes, in Kafka until its retention ends. {key}",
        until=leaves_kafka,
    )
    yield Remnant(
        what="postgres_files",
        detail="Sealed bytes and keyed hashes in Postgres's WAL and free space until they are overwritten, "
        f"and in earlier backups of the data until the operator deletes those. {key}",
        until=None,
    )
    if deletion.destroys_keys:
        yield from _of_keys(terms, purged_at, lease_ends)
    if deletion.mentioning or not deletion.whole:
        yield from _of_rows(deletion)
    if not terms.milvus_lite:
        yield Remnant(
            what="milvus",
            detail="Masked vectors, deleted but in the Milvus server's files until it has compacted them and "
            "collected its garbage. Compaction is asked for daily; the time assumes the server's defaults.",
            until=purged_at + _COMPACTION,
        )
        yield Remnant(
            what="milvus_log",
            detail="Masked vectors in the Milvus server's write-ahead log, until its own retention ends. "
            "That is three days by default, and longer on a quiet server, which drops only whole pages.",
            until=None,
        )
    if outside:
        detail = "The user id on the delete topic, sealed to each outside sink's own key."
        yield Remnant(what="orders", detail=detail, until=leaves_kafka)
    yield Remnant(
        what="audit_log",
        detail="For each event, under an opaque id: its time, its agent, its sealed outcome and its digests, "
        "which keep the hash chain whole. This request's entry in the ledger. No text and no user id.",
        until=None,
    )


def _of_keys(terms: Terms, purged_at: datetime, lease_ends: datetime) -> Iterator[Remnant]:
    yield Remnant(
        what="leases",
        detail="Write keys in producers' memory. Each opens only what that producer sealed with it, and what "
        "is sent with it is refused.",
        until=lease_ends,
    )
    yield Remnant(
        what="keyring_backups",
        detail="Earlier backups of the keyring have the key, and a restore destroys it again. The first "
        "keyring backup after this time deletes the last of them. Other copies, such as Vault's snapshots, "
        "follow the operator's own rules.",
        until=purged_at + timedelta(terms.keyring_backup_days),
    )


def _tombstone(terms: Terms, deletion: Deletion) -> Remnant:
    days = terms.tombstone_days
    return Remnant(
        what="tombstone",
        detail=f"A keyed hash of the {'user id' if deletion.scope == 'user' else 'tenant name'} and the time "
        "of the request, in the keyring. It refuses events from before the erasure.",
        until=deletion.requested_at + timedelta(days, hours=1) if days else None,
    )


def _of_rows(deletion: Deletion) -> Iterator[Remnant]:
    others = " outside this conversation session" if deletion.scope == "session" else ""
    yield Remnant(
        what="reads",
        detail=f"The sealed record of reads{others}: their queries, and the ids of the memories that came "
        "back. It goes when its user is erased.",
        until=None,
    )
    if deletion.scope in ("session", "agent"):
        named = "A keyed hash of the session's id" if deletion.scope == "session" else "The agent's name"
        detail = f"{named}, and the time of the request. It refuses events from before the erasure."
        yield Remnant(what="barrier", detail=detail, until=None)
