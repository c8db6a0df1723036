"""Signs the heads of each tenant's chains, and holds the chains against what was signed.

The keyring notes each tenant's latest number, under checkpoints/TENANT. So whoever can write to Postgres
alone cannot put an older checkpoint back, with the shorter log that it signed.
"""

import base64
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from pydantic import ValidationError

from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.integrity import ACTS, MAX_HEADS, ChainHead, Checkpoint, Damage, digest_of
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.stores import Stores

_FOLDER = "checkpoints"


def public_key(keyring: Keyring) -> str:
    return base64.b64encode(keyring.root.signing_key.public_key().public_bytes_raw()).decode()


def all_tenants(stores: Stores) -> list[str]:
    with stores.database.connection() as connection:
        known = {tenant for (tenant,) in connection.execute(queries("checkpoints")["tenants"])}
    return sorted(known.union(stores.keyring.store.names(_FOLDER)))


def make_checkpoint(stores: Stores, tenant: str, *, accept_damage: bool = False) -> Checkpoint:
    """Signs what has been logged since the last one. If nothing has, gives that one again."""
    sql, keyring = queries("checkpoints"), stores.keyring
    with stores.database.transaction() as connection:
        connection.execute(sql["lock"], (tenant,))
        last, fault = read_checkpoint(connection, keyring, tenant, least_number(keyring, tenant))
        if accept_damage:
            connection.execute(sql["drop_heads"], (tenant,))
        elif fault is not None:
            raise SetupRequired(
                f"The last checkpoint of tenant {tenant} is damaged: {fault}. See `mnemolog verify`. "
                "To go on from the log as it stands, run `mnemolog checkpoint --accept-damage`."
            )
        moved = connection.execute(sql["advance_heads"], {"tenant": tenant}).rowcount
        noted = (keyring.store.get(f"{_FOLDER}/{tenant}") or {"number": 0})["number"]
        if last is None or moved or accept_damage or last.number < noted:
            number = max(noted, last.number if last else 0) + 1
            last = _signed(keyring, tenant, number, connection.execute(sql["heads"], (tenant,)).fetchall())
            connection.execute(sql["save"], (tenant, last.model_dump_json(exclude={"heads"})))
    # After the commit, so that the keyring never asks for more than Postgres has.
    if last.number > noted:
        keyring.store.put(f"{_FOLDER}/{tenant}", {"number": last.number})
    return last


def least_number(keyring: Keyring, tenant: str) -> int:
    """Read it before the checkpoint that it is held against."""
    noted = keyring.store.get(f"{_FOLDER}/{tenant}")
    return 0 if noted is None or noted.get("restored") else int(noted["number"])


def allow_older(keyring: Keyring) -> None:
    """A restore takes Postgres back to an older checkpoint. The next one takes up the numbers again."""
    for tenant in keyring.store.names(_FOLDER):
        path = f"{_FOLDER}/{tenant}"
        keyring.store.put(path, (keyring.store.get(path) or {"number": 0}) | {"restored": True})


def read_checkpoint(
    connection: Connection, keyring: Keyring, tenant: str, least: int
) -> tuple[Checkpoint | None, str | None]:
    """The tenant's latest, with its heads, and why it cannot be trusted if it cannot."""
    sql = queries("checkpoints")
    row = connection.execute(sql["latest"], (tenant,)).fetchone()
    heads = connection.execute(sql["heads"], (tenant,)).fetchall()
    if row is None:
        return None, "it is gone" if least or heads else None
    try:
        checkpoint = Checkpoint.model_validate_json(row[0]).model_copy(update={"heads": heads})
    except ValidationError:
        return None, "it cannot be read"
    if checkpoint.tenant != tenant:
        return None, "it is another tenant's"
    if checkpoint.number < least:
        return checkpoint, f"number {least} was signed, and number {checkpoint.number} is in its place"
    return checkpoint, checkpoint.fault(public_key(keyring))


def check_heads(connection: Connection, tenant: str, heads: Sequence[ChainHead]) -> Iterator[Damage]:
    """Each chain must still pass through its signed head."""
    for (chain, position, signed), (found, last) in _at_heads(connection, tenant, heads):
        if found == signed:
            continue
        if last is None:
            kind, place, detail = "removed", 1, f"the chain is gone; it was signed with {position} entries"
        elif last < position:
            kind, place, detail = "cut_short", last + 1, f"it ends at {last}; it was signed at {position}"
        elif found is None:
            kind, place, detail = "dropped", position, "the signed entry is gone"
        else:
            kind, place, detail = "rewritten", position, "this entry, or one before, is not as it was signed"
        yield Damage(kind=kind, tenant=tenant, chain=chain, position=place, detail=detail)


def _at_heads(
    connection: Connection, tenant: str, heads: Sequence[ChainHead]
) -> Iterator[tuple[ChainHead, tuple[str | None, int | None]]]:
    sql = queries("checkpoints")
    for head in (head for head in heads if head[0] == ACTS):
        [found] = connection.execute(sql["at_acts_head"], {"tenant": tenant, "position": head[1]})
        yield head, found
    others = [head for head in heads if head[0] != ACTS]
    for start in range(0, len(others), MAX_HEADS):
        part = others[start : start + MAX_HEADS]
        wanted = {"tenant": tenant, "chains": [h[0] for h in part], "positions": [h[1] for h in part]}
        yield from zip(part, connection.execute(sql["at_subject_heads"], wanted).fetchall(), strict=True)


def _signed(keyring: Keyring, tenant: str, number: int, heads: list[ChainHead]) -> Checkpoint:
    checkpoint = Checkpoint(
        tenant=tenant,
        number=number,
        time=datetime.now(UTC),
        digest=digest_of(heads),
        public_key=public_key(keyring),
        signature="",
        heads=heads,
    )
    checkpoint.signature = base64.b64encode(keyring.root.signing_key.sign(checkpoint.message())).decode()
    return checkpoint
