"""Postgres's part of the purge, and the records of the delete topic that start the other sinks'."""

from collections.abc import Sequence

from mnemolog.compliance.erasure.erase_partial import command_id
from mnemolog.memory.commands.delete import DeleteMemory
from mnemolog.schemas.erasure import DELETE_TYPE, RECEIPT_TYPE, SINKS, DeleteRecord, Deletion, ReceiptRecord
from mnemolog.schemas.topics import KafkaRecord, cloud_event
from mnemolog.sinks.commands import post
from mnemolog.sinks.keyring.ledger import Open
from mnemolog.sinks.postgres import erasures, removals
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.sinks.stores import Stores


def purge_subject(stores: Stores, deletion: Deletion, subject_id: str) -> None:
    """One transaction, so the receipt's count is exact whenever a crash comes."""
    outside = stores.keyring.ledger.shredder.orders(deletion, subject_id)
    with stores.database.transaction() as connection:
        count = erasures.purge(connection, subject_id, deletion.id)
        erasures.expect_receipts(connection, deletion.id, subject_id, [*SINKS, *outside])
        erasures.add_receipt(connection, deletion.id, subject_id, "postgres", count)


def purge_rest(stores: Stores, deletion: Deletion, subject_id: str) -> bool:
    """After a partial erasure's rows: what lies outside the log. False while it waits for the purge of
    a subject that was erased meanwhile."""
    subject = stores.keyring.subjects.by_id(subject_id)
    outside = [sink.name for sink in stores.keyring.outside.of_tenant(deletion.tenant, deletion.scope)]
    with stores.database.transaction() as connection:
        row = read_subjects(connection, [subject_id])[subject_id]
        count = removals.count_removed(connection, deletion.id, subject_id) or 0
        if subject is not None and row.fenced_at is None:
            count += removals.drop_session_rows(connection, deletion, subject)
            erasures.expect_receipts(connection, deletion.id, subject_id, outside)
        elif row.erasure_id is None:
            return False
        erasures.add_receipt(connection, deletion.id, subject_id, "postgres", count)
    if subject is not None and not deletion.plain:
        # Their ids are in the log, so they do nothing now. If the log is ever decided again from the events
        # topic, each follows the event that made its memory.
        commands = [DeleteMemory(id=command_id(deletion, id), memory_id=id) for id in deletion.memory_ids]
        for sent in [post(stores, subject, command) for command in commands]:
            sent.result()
    return True


def announce(stores: Stores, opened: Open, subject_ids: Sequence[str], *, first: bool) -> None:
    """Put each subject on the delete topic, with an order for each outside sink whose receipt is pending."""
    deletion, kafka = opened.deletion, stores.kafka
    with stores.database.connection() as connection:
        counts = erasures.counts_of(connection, deletion.id, subject_ids)
    known = deletion.model_dump(include=set(DeleteRecord.model_fields) - {"subject", "scope"})
    records = []
    for id in subject_ids:
        part = deletion.for_subject(id)
        if not part.whole and stores.keyring.subjects.is_erased(id):
            # No order can be sealed any more, and the user's own erasure asks the same sinks for more.
            with stores.database.connection() as connection:
                erasures.excuse(connection, deletion.id, id, but=SINKS)
        orders = {
            name: order
            for name, order in _orders(stores, opened._replace(deletion=part), id).items()
            if counts.get((id, name), 0) is None
        }
        record = DeleteRecord(subject=id, scope=part.scope, orders=orders, **known)
        records.append(cloud_event(DELETE_TYPE, id, record.model_dump_json().encode()))
    kafka.publish(kafka.topics.deletes, records)
    if first:
        receipts = [
            receipt_record(stores, deletion.id, id, "postgres", counts.get((id, "postgres")) or 0)
            for id in subject_ids
        ]
        kafka.publish(kafka.topics.delete_receipts, receipts)


def _orders(stores: Stores, opened: Open, subject_id: str) -> dict[str, str]:
    deletion, keyring = opened.deletion, stores.keyring
    if deletion.whole:
        return keyring.ledger.shredder.orders(deletion, subject_id)
    sinks = keyring.outside.of_tenant(deletion.tenant)
    subject = keyring.subjects.by_id(subject_id) if sinks else None
    if subject is None or (deletion.scope == "session" and opened.sealed_session is None):
        return {}
    taken = []
    if deletion.scope == "memory":
        with stores.database.connection() as connection:
            taken = removals.read_taken(connection, deletion.id, subject_id)
    ids = sorted({memory.id for memory in taken if memory.deleted} | set(deletion.memory_ids))
    what = {"user_id": subject.user_id, "session_id": opened.session_id(subject), "memory_ids": ids}
    return keyring.outside.orders(sinks, deletion, subject_id, **what)


def receipt_record(stores: Stores, erasure_id: str, subject_id: str, sink: str, count: int) -> KafkaRecord:
    token = stores.keyring.root.receipt_token(erasure_id, subject_id, sink)
    receipt = ReceiptRecord(erasure_id=erasure_id, subject=subject_id, sink=sink, count=count, token=token)
    return cloud_event(RECEIPT_TYPE, subject_id, receipt.model_dump_json().encode())
