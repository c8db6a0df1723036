"""Reads stored turns again with today's perception. Each mend is a command, so the log shows it."""

from collections import Counter
from collections.abc import Sequence

from mnemolog.memory.findings import is_readable
from mnemolog.memory.reperceive import plan
from mnemolog.schemas.integrity import Reperception
from mnemolog.sinks.commands import SubjectErased, post, send
from mnemolog.sinks.postgres import embed_queue
from mnemolog.sinks.postgres.findings import memory_ids, read_again
from mnemolog.sinks.postgres.rollback import read_authored
from mnemolog.sinks.stores import Stores


def reperceive_subjects(stores: Stores, ids: Sequence[str], *, dry_run: bool) -> Reperception:
    """The rules' mends are decided when this returns. The learned reader follows, in the embed processor."""
    found = Reperception()
    for subject in filter(None, map(stores.keyring.subjects.by_id, ids)):
        policy = stores.policies.get(subject.tenant)
        with stores.database.connection() as connection:
            histories = read_authored(connection, subject, memory_ids(connection, subject))
        mends = plan(histories, subject.user_id, policy)
        records = (changes[-1].record for changes in histories.values())
        turns = [one.number for one in records if one and is_readable(one) and policy.perception.reader]
        counts = Counter[str](mend.kind for mend in mends)
        found.add(Reperception.model_validate({"subjects": 1, "read": len(turns), **counts}))
        if dry_run:
            continue
        try:
            for sent in [post(stores, subject, mend.command) for mend in mends[:-1]]:
                sent.result()
            if mends:
                send(stores, subject, mends[-1].command)
        except SubjectErased:
            continue
        if turns and (space := stores.spaces.active()):
            with stores.database.transaction() as connection:
                read_again(connection, subject, space, turns)
                embed_queue.enqueue(connection, space, [subject.id])
    return found
