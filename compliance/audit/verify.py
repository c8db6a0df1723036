"""Checks the log against its own hashes, and against the checkpoints."""

from collections.abc import Sequence

from mnemolog.compliance.audit import checkpoints
from mnemolog.compliance.audit.chain_check import ChainCheck, Links
from mnemolog.schemas.integrity import ACTS, Damage, Verification
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.postgres.acts import scan_acts
from mnemolog.sinks.postgres.chains import scan_places, snapshot
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.sinks.stores import Stores


def verify_subjects(stores: Stores, ids: Sequence[str]) -> Verification:
    with snapshot(stores.database) as connection:
        checks = start_checks(connection, stores.keyring, ids)
        for place in scan_places(connection, list(checks)):
            checks[place.subject].add(place)
    return Verification(
        subjects=len(checks),
        entries=sum(check.links.count for check in checks.values()),
        erased=sum(check.subject is None for check in checks.values()),
        damage=[each for check in checks.values() for each in check.damage()],
        public_key=checkpoints.public_key(stores.keyring),
    )


def start_checks(connection: Connection, keyring: Keyring, ids: Sequence[str]) -> dict[str, ChainCheck]:
    """The keyring is asked after the snapshot is taken, so it knows of every erasure that shows there."""
    subjects = keyring.subjects
    return {
        id: ChainCheck(row, None if row.fenced_at and subjects.is_erased(id) else subjects.by_id(id))
        for id, row in read_subjects(connection, ids).items()
    }


def verify_tenant(stores: Stores, tenant: str, only: str | None = None) -> Verification:
    """Its checkpoint, and its operators' acts. With `only`, just what was signed of that subject."""
    found = Verification(public_key=checkpoints.public_key(stores.keyring))
    least = checkpoints.least_number(stores.keyring, tenant)
    with snapshot(stores.database) as connection:
        checkpoint, fault = checkpoints.read_checkpoint(connection, stores.keyring, tenant, least)
        if fault is not None:
            found.damage.append(Damage(kind="changed", tenant=tenant, chain="checkpoint", detail=fault))
        elif checkpoint is not None:
            heads = [row for row in checkpoint.heads if only in (None, row[0])]
            found.damage += checkpoints.check_heads(connection, tenant, heads)
            found.checkpoints = 1
        if only is None:
            links = Links(tenant, ACTS)
            for act in scan_acts(connection, tenant):
                links.add(act)
            found.entries = links.count
            found.damage += links.damage()
    return found
