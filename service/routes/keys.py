"""The tenant's API keys."""

import logging
from functools import partial

from fastapi import APIRouter, Response

from mnemolog.schemas.access import Credential, Key, Keys, NewKey, Rights, Rotation
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.service.context import Admin, Context, Reader, Wired
from mnemolog.service.keys import KeyDesk, describe_key
from mnemolog.sinks.postgres.acts import record_act

router = APIRouter(prefix="/v1", tags=["Keys"])

logger = logging.getLogger(__name__)


@router.get("/me")
def get_own_key(reader: Reader, context: Wired, fresh: bool = False) -> Key:
    """The caller's own key: its tenant, agent and rights. `fresh` reads past the cache of keys."""
    keyring = context.stores.keyring
    return describe_key(keyring, keyring.credentials.confirm(reader) if fresh else reader)


@router.post("/keys", status_code=201)
def create_key(rights: Rights, admin: Admin, context: Wired, response: Response) -> NewKey:
    """Make a key for the admin's tenant. It is stored only as a hash, so it cannot be shown again."""
    response.headers["Cache-Control"] = "no-store"
    return _desk(context, admin).create(rights)


@router.get("/keys")
def list_keys(admin: Admin, context: Wired) -> Keys:
    """Revoked or not, the oldest first."""
    return Keys(keys=_desk(context, admin).all())


@router.get("/keys/{id}")
def get_key(id: str, admin: Admin, context: Wired) -> Key:
    """One key."""
    return _desk(context, admin).get(id)


@router.post("/keys/{id}/rotate", status_code=201)
def rotate_key(
    id: str, admin: Admin, context: Wired, response: Response, rotation: Rotation | None = None
) -> NewKey:
    """Make a new key with the same rights, and revoke this one."""
    response.headers["Cache-Control"] = "no-store"
    return _desk(context, admin).rotate(id, rotation is not None and rotation.keep_old)


@router.delete("/keys/{id}")
def revoke_key(id: str, admin: Admin, context: Wired) -> Key:
    """From when this answers the key is refused, and so are its producers' later records on Kafka."""
    return _desk(context, admin).revoke(id)


def _desk(context: Context, admin: Credential) -> KeyDesk:
    stores = context.stores

    def record(action: str, key: Key) -> None:
        # The keyring has changed already, and a new key must reach its caller.
        try:
            record_act(stores.database, admin, action, key=key.id, for_agent=key.agent, role=key.role)
        except ServiceUnavailable:
            logger.warning(
                "Postgres is unavailable, so %s of %s by %s is not audited", action, key.id, admin.id
            )

    return KeyDesk(stores.keyring, admin, partial(stores.kafka.offsets, stores.kafka.topics.events), record)
