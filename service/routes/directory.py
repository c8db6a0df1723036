"""Listing a tenant's users, and a user's sessions and moments of change."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.schemas.reads import Moments, MomentsQuery, Sessions, SessionsQuery, Users, UsersQuery
from mnemolog.schemas.sealing import Subject
from mnemolog.service.context import Auditor, Reader, Wired
from mnemolog.sinks.postgres import directory
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.stores import Stores

router = APIRouter(prefix="/v1", tags=["Memories"])

_SUBJECTS_AT_ONCE = 500


@router.get("/users")
def list_users(query: Annotated[UsersQuery, Query()], auditor: Auditor, context: Wired) -> Users:
    """The tenant's users, in a fixed but arbitrary order. Asking is an audited act."""
    stores = context.stores
    found = list(islice(_subjects(stores, auditor.tenant, query), query.limit + 1))
    now = stores.policies.now(auditor.tenant)
    with stores.database.connection() as connection:
        users = directory.read_users(connection, found[: query.limit], now)
    record_act(stores.database, auditor, "users.list", users=len(users), by_prefix=query.prefix is not None)
    return Users(users=users, next_cursor=found[-2].id if len(found) > query.limit else None)


@router.get("/sessions")
def list_sessions(query: Annotated[SessionsQuery, Query()], reader: Reader, context: Wired) -> Sessions:
    """The sessions in which a user has active memories that the caller may see, the newest first."""
    stores = context.stores
    if (subject := stores.keyring.subjects.find(reader.tenant, query.user_id)) is None:
        return Sessions(sessions=[])
    now = stores.policies.now(reader.tenant)
    with stores.database.connection() as connection:
        return directory.read_sessions(connection, subject, reader.audiences, query, now)


@router.get("/moments")
def list_moments(query: Annotated[MomentsQuery, Query()], reader: Reader, context: Wired) -> Moments:
    """The times at which a user's memories changed. Give one as `known_at` or `as_of` to see that state."""
    stores = context.stores
    if (subject := stores.keyring.subjects.find(reader.tenant, query.user_id)) is None:
        return Moments(moments=[], total=0)
    now = stores.policies.now(reader.tenant)
    with stores.database.connection() as connection:
        moments = directory.read_moments(connection, subject, reader.audiences, query.clock, now)
    if (total := len(moments)) > query.limit:
        moments = [moments[at * (total - 1) // (query.limit - 1)] for at in range(query.limit)]
    return Moments(moments=moments, total=total)


def _subjects(stores: Stores, tenant: str, query: UsersQuery) -> Iterator[Subject]:
    """User ids are sealed, so a prefix is tested on each in turn, and a cursor names a subject."""
    after = query.cursor
    while True:
        with stores.database.connection() as connection:
            ids = directory.subjects_after(connection, tenant, after, _SUBJECTS_AT_ONCE)
        for subject in map(stores.keyring.subjects.by_id, ids):
            if subject and subject.user_id is not None and subject.user_id.startswith(query.prefix or ""):
                yield subject
        if len(ids) < _SUBJECTS_AT_ONCE:
            return
        after = ids[-1]
