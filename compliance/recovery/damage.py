"""Looks again at a subject that was set aside, and lets the workers back to it once it is whole."""

import logging

from mnemolog.compliance.recovery.replay import replay_subjects
from mnemolog.sinks.postgres import faults
from mnemolog.sinks.postgres.subjects import rewind_cursors, touch_subjects
from mnemolog.sinks.stores import Stores

logger = logging.getLogger(__name__)


def look_again(stores: Stores, subject_id: str) -> None:
    """A damaged vector is made anew. A memory is left for `replay`: its change may be someone's doing."""
    subject = stores.keyring.subjects.by_id(subject_id)
    found = replay_subjects(stores, [subject_id], dry_run=True)
    if subject is None or found.damage or found.differing:
        return
    spaces = stores.spaces.all(fresh=True)
    with stores.database.transaction() as connection:
        touch_subjects(connection, [subject_id])
        for space in spaces:
            if count := faults.drop_damaged_vectors(connection, subject, space):
                rewind_cursors(connection, [space.embed_follower], [subject_id])
                logger.warning(
                    "%d vector(s) of subject %s did not open, and are made again", count, subject_id
                )
        faults.clear_damage(connection, [subject_id])
