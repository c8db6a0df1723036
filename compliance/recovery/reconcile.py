"""Compares Milvus with Postgres by id and version, and has the Milvus sink mend what differs."""

from collections.abc import Sequence
from typing import NamedTuple

from mnemolog.schemas.integrity import Reconciliation
from mnemolog.sinks import metrics
from mnemolog.sinks.cache.turns import TurnCache, reaching
from mnemolog.sinks.milvus import VectorIndex
from mnemolog.sinks.milvus.index import Versions
from mnemolog.sinks.postgres.database import queries
from mnemolog.sinks.postgres.faults import clear_damage
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.subjects import (
    SubjectRow,
    read_cursors,
    read_subjects,
    rewind_cursors,
    touch_subjects,
)
from mnemolog.sinks.postgres.vectors import resend_vectors
from mnemolog.sinks.stores import Stores


class _Seen(NamedTuple):
    row: SubjectRow
    written: int  # the Milvus sink's cursor
    embedded: int  # the embedder's
    stored: Versions


def reconcile_subjects(
    stores: Stores, index: VectorIndex, ids: Sequence[str], *, dry_run: bool = False
) -> Reconciliation:
    with stores.database.connection() as connection:
        subject_rows = read_subjects(connection, ids).values()
    report = Reconciliation(subjects=len(subject_rows))
    for space in stores.spaces.all(fresh=True):
        # The cursors, then Milvus, then Postgres. A row that is not past the cursor in the last reading was
        # written before the first, and has not changed since: so a difference is a fault, never a lag.
        with stores.database.connection() as connection:
            written = read_cursors(connection, space.milvus_follower, ids)
            embedded = read_cursors(connection, space.embed_follower, ids)
        stored = index.versions_of(space.id, ids)
        for row in subject_rows:
            if row.fenced_at is None:
                seen = _Seen(row, written[row.id], embedded[row.id], stored[row.id])
                report.add(_reconcile(stores, index, space, seen, dry_run))
            elif row.erasure_id is not None and stored[row.id]:
                report.extra += len(stored[row.id])
                if not dry_run:
                    index.purge(row.id)
                    index.compact_subjects([row.id])
    if not dry_run:
        metrics.drift.inc(report.differences)
    return report


def rebuild_indexes(stores: Stores, turns: TurnCache, ids: Sequence[str]) -> None:
    """Has the sinks write all of these subjects again. Recall goes on meanwhile, from the old rows.

    Rows that Milvus should not have are left to the reconciler: finding them costs a query for each subject.
    """
    with reaching():
        turns.client.delete(*map(turns.key, ids))
    followers = [name for s in stores.spaces.all() for name in (s.embed_follower, s.milvus_follower)]
    with stores.database.connection() as connection:
        clear_damage(connection, ids)
        rewind_cursors(connection, followers, ids)
        touch_subjects(connection, (h.id for h in read_subjects(connection, ids).values() if not h.fenced_at))


def reconcile_soon(stores: Stores) -> None:
    """Has the audit processor start its round now."""
    with stores.database.connection() as connection:
        connection.execute(queries("recovery")["schedule"], ("reconcile", 0.0, None))


def _reconcile(
    stores: Stores, index: VectorIndex, space: EmbeddingSpace, seen: _Seen, dry_run: bool
) -> Reconciliation:
    subject_row, written, embedded, stored = seen
    with stores.database.connection() as connection:
        parameters = {"subject": subject_row.id, "space": space.id}
        rows = connection.execute(queries("chains")["indexed"], parameters, binary=True).fetchall()
    report, resend, extra = Reconciliation(), [], []
    for number, version, seq, wants_vector, has_vector, last_seq in rows:
        found = stored.pop(number, None)
        report.vectors += has_vector
        report.unembedded += wants_vector and not has_vector and seq <= embedded
        if last_seq > written:
            continue
        if has_vector and found != (version, seq):
            resend.append(number)
            report.missing += found is None
            report.stale += found is not None
        elif found is not None and not has_vector:
            extra.append(number)
    extra += stored
    report.extra = len(extra)
    lagging = written < subject_row.seq or embedded < subject_row.memory_seq
    if not dry_run and (report.differences or lagging):
        if extra:  # It may be of an erased memory.
            index.delete(space.id, subject_row.id, extra)
            index.compact_subjects([subject_row.id])
        with stores.database.transaction() as connection:
            # The sink stays the only writer of rows. The extra ones are sent too: one may have got its
            # vector just before it was deleted here.
            resend_vectors(connection, subject_row, space.id, resend + extra)
            if report.unembedded:
                rewind_cursors(connection, [space.embed_follower], [subject_row.id])
    return report
