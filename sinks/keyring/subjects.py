"""Subjects' keys, and the only link from a user id to its data.

subjects/ID        the key, with the user id sealed under it
members/TENANT/ID  when the subject was made; it stays until the subject's erasure is finished
links/HASH         the subject that a user id has now
tombstones/HASH    when a user id, or a whole tenant, was last erased
erased/ID          the erasure that accounts for a missing key
"""

import os
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.keyring.cache import KeyCache
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Store, Value


def unseal(subject_id: str, entry: Value) -> Subject:
    subject = Subject(subject_id, entry["tenant"], None, bytes.fromhex(entry["key"]), entry["generation"])
    if entry["user"] is not None:
        subject.user_id = subject.open(bytes.fromhex(entry["user"]), "user").decode()
    return subject


class Subjects:
    def __init__(self, store: Store, root: Root) -> None:
        self._store = store
        self._root = root
        self.cache = KeyCache(self._being_erased)

    def by_id(self, subject_id: str) -> Subject | None:
        """None if the ledger says that it is erased. A key that is missing otherwise is a fault."""
        return self.cache.by_id(subject_id) or self._read(subject_id)

    def find(self, tenant: str, user_id: str | None) -> Subject | None:
        """The user's subject, if there is one. A `user_id` of None is the tenant's own."""
        return self.cache.by_user(tenant, user_id) or self._linked(tenant, user_id)

    def ensure(self, tenant: str, user_ids: Sequence[str | None]) -> list[Subject]:
        """Each user's subject, made if need be. Of racing callers all get the same one."""
        found = {user_id: self.cache.by_user(tenant, user_id) for user_id in set(user_ids)}
        if unknown := [user_id for user_id, subject in found.items() if subject is None]:
            linked = self._store.each(lambda user_id: self._linked(tenant, user_id), unknown)
            found.update(zip(unknown, linked, strict=True))
        if missing := [user_id for user_id, subject in found.items() if subject is None]:
            with self._store.batch():
                made = self._store.each(lambda user_id: self._create(tenant, user_id), missing)
            found.update(zip(missing, self._store.each(self._read, made), strict=True))
        subjects = [subject for user_id in user_ids if (subject := found[user_id])]
        if len(subjects) < len(user_ids):
            raise ServiceUnavailable("A user is being erased at this moment; retry.")
        return subjects

    def members(self, tenant: str, before: datetime | None = None) -> list[str]:
        """The ids of the tenant's subjects, those with an open erasure included."""
        ids = self._store.names(f"members/{tenant}")
        if before is None:
            return ids
        entries = self._store.each(lambda id: self._store.get(f"members/{tenant}/{id}"), ids)
        pairs = zip(ids, entries, strict=True)
        return [id for id, entry in pairs if entry and datetime.fromisoformat(entry["since"]) < before]

    def is_erased(self, subject_id: str) -> bool:
        return self._store.get(f"erased/{subject_id}") is not None

    def erased_at(self, tenant: str, user_id: str | None) -> datetime | None:
        """When this user id was last erased, for as long as that is remembered."""
        return self._erased_at(tenant, self._root.link(tenant, user_id))

    def _erased_at(self, tenant: str, link: str) -> datetime | None:
        found = (self._store.get(f"tombstones/{each}") for each in (link, self._root.tenant_link(tenant)))
        return max((datetime.fromisoformat(entry["time"]) for entry in found if entry), default=None)

    def _linked(self, tenant: str, user_id: str | None) -> Subject | None:
        link = self._store.get(f"links/{self._root.link(tenant, user_id)}")
        return (self.cache.by_id(link["subject"]) or self._read(link["subject"])) if link else None

    def _read(self, subject_id: str) -> Subject | None:
        started = time.monotonic()
        # The key first: it is destroyed only after its erasure is noted.
        entry = self._store.get(f"subjects/{subject_id}")
        if self.is_erased(subject_id):
            return None
        if entry is None:
            raise ServiceUnavailable(
                f"The keyring lacks the key of subject {subject_id}, which was never erased: restore it."
            )
        subject = unseal(subject_id, entry)
        subject.not_before = self._erased_at(subject.tenant, entry["link"])
        return self.cache.add(subject, started)

    def _create(self, tenant: str, user_id: str | None) -> str:
        link, id, key = self._root.link(tenant, user_id), self._root.new_subject_id(), os.urandom(32)
        sealed = None if user_id is None else Subject(id, tenant, None, key).seal(user_id.encode(), "user")
        entry = {
            "tenant": tenant,
            "key": key.hex(),
            "generation": 1,
            "link": link,
            "user": sealed and sealed.hex(),
        }
        # The link last: it never leads to a missing key, nor to one that its tenant's erasure would miss.
        self._store.put(f"subjects/{id}", entry)
        self._store.put(f"members/{tenant}/{id}", {"since": datetime.now(UTC)})
        winner: str = self._store.create(f"links/{link}", {"subject": id})["subject"]
        if winner != id:
            self._store.delete(f"members/{tenant}/{id}")
            self._store.delete(f"subjects/{id}")
        return winner

    def _being_erased(self) -> list[str]:
        return self._store.names("dropping")
