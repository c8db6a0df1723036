"""A commit's notice brings the outcome that a waited write would otherwise have to look up."""

import os
from datetime import UTC, datetime

import psycopg

from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.commands import Ticket, settle_noticed
from mnemolog.sinks.keyring.credentials import system_credential
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.log import LogWriter, NewEntry, save_offsets
from mnemolog.sinks.postgres.subjects import lock_subjects

WRITER = system_credential("t")


def notices_of(database, reasons):
    """Each subject gets one entry with its reason, or none."""
    with psycopg.connect(database.url, autocommit=True) as listening:
        listening.execute("LISTEN mnemolog_decided")
        with database.transaction() as connection:
            writer, locked = LogWriter(), lock_subjects(connection, {each.id: "t" for each in reasons})
            for subject, reason in reasons.items():
                if reason:
                    hashes = rows.event_hash(subject, "e"), rows.body_hash(subject, "print")
                    outcome = {"status": "ignored", "reason": reason}
                    entry = NewEntry(*hashes, WRITER, "event", datetime.now(UTC), None, None, outcome)
                    writer.append(subject, locked[subject.id], entry, [])
            writer.write(connection, {})
            save_offsets(connection, [], locked)
        return [notice.payload for notice in listening.notifies(timeout=30, stop_after=len(reasons))]


def test_a_notice_settles_only_the_same_event_of_the_same_agent(scratch):
    ann, wordy, silent = (Subject(os.urandom(16).hex(), "t", "u", os.urandom(32)) for _ in range(3))
    notices = notices_of(scratch, {ann: "a secret", wordy: "x" * 9_000, silent: None})
    assert {wordy.id, silent.id} < set(notices)
    assert not any(secret in "".join(notices) for secret in ("a secret", b"a secret".hex()))
    own, *others = tickets = [
        Ticket("e", ann, "print", asker=WRITER),
        Ticket("other", ann, "print", asker=WRITER),
        Ticket("e", ann, "other fields", asker=WRITER),
        Ticket("e", ann, "print", asker=WRITER.model_copy(update={"agent": "other"})),
        Ticket("e", wordy, "print", asker=WRITER),
    ]
    settle_noticed(tickets, notices)
    assert (own.outcome.status, own.outcome.reason) == ("ignored", "a secret")
    assert [each.outcome for each in others] == [None] * 4
