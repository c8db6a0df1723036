"""Brings a database that is empty, or restored from a backup, up to the present. Nothing else may run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from pydantic import BaseModel, Field

from mnemolog.compliance.blank_queries import blank_queries_again
from mnemolog.compliance.erasure.reapply import reapply_ledger
from mnemolog.compliance.recovery.load_log import Loading
from mnemolog.compliance.recovery.positions import (
    Stretch,
    drop_stale_offsets,
    lost_records,
    note_marks,
    read_stretch,
    witness,
)
from mnemolog.compliance.recovery.replay import replay_subjects
from mnemolog.schemas.envelope import Envelope, UnreadableEnvelope
from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.integrity import Replay
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.acts import HOST
from mnemolog.sinks.postgres.chains import subject_groups
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.log import read_offsets, save_offsets
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.sinks.postgres.working_set import trace_lineage, untraced_subjects
from mnemolog.sinks.stores import Stores

_TAIL_RECORDS = 20
_GAPS_SHOWN = 10

HandleBatch = Callable[[Sequence[KafkaMessage]], None]


@dataclass(frozen=True, slots=True)
class Losses:
    """What the operator has agreed to go on without."""

    gaps: bool = False
    keys: bool = False


class Recovered(BaseModel):
    same_kafka: bool = Field(description="If not, whatever came after the backup is lost.")
    published: int = Field(description="Entries taken from the log topic.")
    decided: int = Field(description="Events that Kafka had acknowledged and the log did not have.")
    gaps: list[str]
    lost_keys: int = Field(description="Subjects that were erased because no key is left for them.")
    subjects: int
    events: int
    memories: int
    digest: str = Field(description="As `mnemolog replay` gives it.")


def recover(
    stores: Stores, ingest: HandleBatch, losses: Losses, progress: Callable[[str], None]
) -> Recovered:
    """`ingest` decides records of the events topic. After an interruption, call it again."""
    if (gaps := lost_records(stores)) and not losses.gaps:
        raise _refusal(gaps)
    same_kafka = not drop_stale_offsets(stores)
    events = read_stretch(stores, "events")
    progress("Reading the published log.")
    loading = Loading(stores, progress)
    with stores.database.connection() as connection, connection.transaction():
        loading.run(connection)
        tail = _tail(stores, connection, events, loading.gaps)
        if loading.gaps and not losses.gaps:
            raise _refusal(loading.gaps)
    lost = _settle_lost_keys(stores, tail, losses)
    progress(f"Took {loading.entries:,} entries from it. Rebuilding the memories.")
    _replay(stores)
    # Before the tail, so that it brings back nothing that was deleted; and after it, for what it wrote.
    progress("Applying the erasure ledger, and deciding the events that were left.")
    reapply_ledger(stores)
    decided = _decide(stores, ingest, tail)
    reapply_ledger(stores)
    blank_queries_again(stores)
    _trace(stores)
    final = _replay(stores, dry_run=True)
    witness(stores, events)
    note_marks(stores)
    # What the change stream has so far is of the database that was replaced.
    changes = read_stretch(stores, "changes")
    with stores.database.connection() as connection:
        changes.save(connection, changes.ends)
    return Recovered(
        same_kafka=same_kafka,
        published=loading.entries,
        decided=decided,
        gaps=gaps + loading.gaps,
        lost_keys=lost,
        digest=final.log_digest,
        **final.model_dump(include={"subjects", "events", "memories"}),
    )


def _tail(stores: Stores, connection: Connection, events: Stretch, gaps: list[str]) -> Stretch:
    """Past a gap, the published mark counts events that are not here. Those that are, ingest skips."""
    mark = connection.execute(queries("recovery")["mark"], ("events",)).fetchone()
    if mark is not None and mark[0] == events.topic_id and not gaps:
        save_offsets(connection, [(int(partition), offset - 1) for partition, offset in mark[1].items()])
    decided = read_offsets(connection)
    for partition, start in stores.kafka.starts(events.topic).items():
        if start > (needed := decided.get(partition, 0)):
            gaps.append(f"{events.topic}/{partition} starts at {start}; events are undecided from {needed}")
            save_offsets(connection, [(partition, start - 1)])
    return replace(events, marked=read_offsets(connection))


def _refusal(gaps: list[str]) -> SetupRequired:
    more = f"; and {len(gaps) - _GAPS_SHOWN} more" if len(gaps) > _GAPS_SHOWN else ""
    return SetupRequired(
        f"The log has a gap: {'; '.join(gaps[:_GAPS_SHOWN])}{more}. Restore a backup from after it. "
        "With --accept-gaps each chain ends at its gap, and the events that Kafka still has are decided anew."
    )


def _settle_lost_keys(stores: Stores, tail: Stretch, losses: Losses) -> int:
    """Subjects that were made after the keyring's backup. A missing key would stop ingest for good."""
    keyring = stores.keyring
    tenants: dict[str, str] = {}
    for ids in subject_groups(stores.database, None, None):
        with stores.database.connection() as connection:
            tenants |= {id: row.tenant for id, row in read_subjects(connection, ids).items()}
    for record in tail.records(stores):
        with suppress(UnreadableEnvelope):
            if keyring.root.issued((envelope := Envelope.read(record.value)).subject):
                tenants.setdefault(envelope.subject, envelope.tenant)
    lost = sorted(tenants.keys() - {*keyring.store.names("subjects"), *keyring.store.names("erased")})
    if lost and not losses.keys:
        raise SetupRequired(
            f"The keyring lacks the keys of {len(lost)} user(s) who were never erased, so their memories "
            "cannot be read. Restore a newer keyring. With --accept-lost-keys they are erased."
        )
    for id in lost:
        keyring.ledger.erase_subject(tenants[id], id, HOST)
    return len(lost)


def _replay(stores: Stores, *, dry_run: bool = False) -> Replay:
    found = Replay()
    for ids in subject_groups(stores.database, None, None):
        found.add(replay_subjects(stores, ids, dry_run=dry_run))
    if found.damage:
        first = found.damage[0]
        raise SetupRequired(
            f"The log is damaged in {len(found.damage)} place(s), first in subject {first.chain} at entry "
            f"{first.position}: {first.detail}. Restore a backup from before the damage."
        )
    return found


def _trace(stores: Stores) -> None:
    """Now, so that no user's first deletion delays ingest with it."""
    with stores.database.connection() as connection:
        for id in untraced_subjects(connection):
            if subject := stores.keyring.subjects.by_id(id):
                with connection.transaction():
                    trace_lineage(connection, subject)


def _decide(stores: Stores, ingest: HandleBatch, tail: Stretch) -> int:
    before, records = _logged(stores), tail.records(stores)
    while batch := list(islice(records, _TAIL_RECORDS)):
        ingest(batch)
    return _logged(stores) - before


def _logged(stores: Stores) -> int:
    with stores.database.connection() as connection:
        [(count,)] = connection.execute(queries("chains")["entries"])
    return int(count)
