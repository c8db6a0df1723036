"""An empty database beside the stack's, which no worker follows, and changes written straight into it."""

import os
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import psycopg
from psycopg.conninfo import make_conninfo

from mnemolog.language.indexing import Indexer
from mnemolog.schemas.record import Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.keyring.credentials import system_credential
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.log import LogWriter, NewEntry
from mnemolog.sinks.postgres.migrations import migrate
from mnemolog.sinks.postgres.subjects import lock_subjects, save_subjects

NOW = datetime(2026, 3, 1, tzinfo=UTC)


@contextmanager
def empty_database(server):
    name = f"scratch_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        migrate(url := make_conninfo(server, dbname=name))
        with closing(Database(url)) as database:
            yield database
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def version(id, number, *origins, action=None):
    times = dict.fromkeys(("time", "created_at", "updated_at"), NOW)
    said = {"text": "said", "agent_id": "a", "event_id": "e", "origins": origins}
    record = Record(id=id, number=int(id, 16), version=number, **said, **times)
    return Change(action or ("created" if number == 1 else "updated"), record)


def stored(database, *changes, subject=None):
    """Writes the changes in one batch, and gives the subject: a new one, unless one is named."""
    subject, writer = subject or Subject(uuid.uuid4().hex, "t", "ann", os.urandom(32)), LogWriter()
    with database.transaction() as connection:
        head = lock_subjects(connection, {subject.id: "t"})[subject.id]
        for change in changes:
            heading = (os.urandom(16), b"", system_credential("t"), "event", NOW, None, None)
            entry = NewEntry(*heading, {"status": "applied"}, [change])
            writer.append(subject, head, entry, [Indexer(subject)(change.record)])
        writer.write(connection, {})
        save_subjects(connection, [head])
    return subject
