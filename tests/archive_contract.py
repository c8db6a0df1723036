"""What the archive does, whatever holds its objects."""

import os
from datetime import UTC, datetime

from mnemolog.schemas.event import new_id
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject


def new_subject():
    return Subject(new_id(), "tenant", "user", os.urandom(32))


def new_record():
    times = dict.fromkeys(("time", "created_at", "updated_at"), datetime.now(UTC))
    return Record(id=new_id(), number=1, version=1, text="a walrus", agent_id="a", event_id="e", **times)


def check_archive(archive, count):
    """Gives the subject that it purged, and the one that it left."""
    erased, other = new_subject(), new_subject()
    records, kept = [new_record() for _ in range(count)], new_record()
    assert (archive.ids(erased.id), archive.get(erased, kept.id), archive.purge(erased.id)) == ([], None, 0)
    archive.put(erased, records)
    archive.put(erased, records[:2])
    archive.put(other, [kept])
    assert archive.ids(erased.id) == sorted(record.id for record in records)
    assert archive.get(erased, records[0].id) == records[0]

    assert archive.remove(erased.id, [records[0].id, kept.id]) == 1
    assert archive.get(erased, records[0].id) is None
    assert archive.purge(erased.id) == count - 1
    assert archive.ids(erased.id) == []
    assert archive.get(other, kept.id) == kept
    return erased, other
