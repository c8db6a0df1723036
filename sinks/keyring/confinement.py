"""Holds a key that is limited to one user to that user.

Nothing of a user can be read or written without their `Subject`, and every `Subject` comes from here.
So the limit holds for any route, and none has to check it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import NotFound, NotPermitted
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.subjects import Subjects

OTHER_USER = "user_id: this API key is limited to another user"

_caller: ContextVar[Credential | None] = ContextVar("caller", default=None)


@contextmanager
def acting_as(caller: Credential) -> Iterator[None]:
    """Holds in the tasks and the `to_thread` calls that start inside it."""
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


def reaches(root: Root, caller: Credential, tenant: str, user_id: str | None) -> bool:
    """The tenant's own memories are defaults for every user, so a limited key reaches them too."""
    if caller.user_hash is None:
        return True
    return tenant == caller.tenant and (user_id is None or root.link(tenant, user_id) == caller.user_hash)


class ConfinedSubjects(Subjects):
    """Naming another user is refused whether or not they exist. Coming upon one by an id finds nothing."""

    def by_id(self, subject_id: str) -> Subject | None:
        subject = super().by_id(subject_id)
        if subject is not None and not self._reaches(subject.tenant, subject.user_id):
            raise NotFound("There is no such memory.")
        return subject

    def find(self, tenant: str, user_id: str | None) -> Subject | None:
        self._require(tenant, [user_id])
        return super().find(tenant, user_id)

    def ensure(self, tenant: str, user_ids: Sequence[str | None]) -> list[Subject]:
        self._require(tenant, user_ids)
        return super().ensure(tenant, user_ids)

    def erased_at(self, tenant: str, user_id: str | None) -> datetime | None:
        self._require(tenant, [user_id])
        return super().erased_at(tenant, user_id)

    def user_of(self, credential: Credential) -> str | None:
        """Whom a key is limited to. Only their subject knows, so an erasure leaves no user id behind."""
        link = self._store.get(f"links/{credential.user_hash}") if credential.user_hash else None
        subject = self.by_id(link["subject"]) if link else None
        return subject.user_id if subject else None

    def _reaches(self, tenant: str, user_id: str | None) -> bool:
        caller = _caller.get()
        return caller is None or reaches(self._root, caller, tenant, user_id)

    def _require(self, tenant: str, user_ids: Sequence[str | None]) -> None:
        if not all(self._reaches(tenant, user_id) for user_id in user_ids):
            raise NotPermitted(OTHER_USER)
