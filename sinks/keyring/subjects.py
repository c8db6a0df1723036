"""Subjects' keys, and the only link from a user id to its data.

subjects/ID      the key, with the user id sealed under it
links/HASH       the subject that a user id has now
tombstones/HASH  when a user id was last erased
erased/ID        the erasure that accounts for a missing key
"""

import os
import time
from collections.abc import Sequence
from datetime import datetime

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.keyring.cache import KeyCache
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Store


class Subjects:
    def __init__(self, store: Store, root: Root) -> None:
        self._store = store
        self._root = root
        self.cache = KeyCache(self._being_erased)

    def by_id(self, subject_id: str) -> Subject | None:
        """None if the ledger says that it is erased. A key that is missing otherwise is a fault."""
        if subject := self.cache.by_id(subject_id):
            return subject
        started = time.monotonic()
        # The key first: it is destroyed only after its erasure is noted.
        entry = self._store.get(f"subjects/{subject_id}")
        if self.is_erased(subject_id):
            return None
        if entry is None:
            raise ServiceUnavailable(
                f"The keyring lacks the key of subject {subject_id}, which was never erased: restore it."
            )
        not_before = entry["not_before"] and datetime.fromisoformat(entry["not_before"])
        key = bytes.fromhex(entry["key"])
        subject = Subject(subject_id, entry["tenant"], None, key, entry["generation"], not_before)
        if entry["user"] is not None:
            subject.user_id = subject.open(bytes.fromhex(entry["user"]), "user").decode()
        return self.cache.add(subject, started)

    def find(self, tenant: str, user_id: str | None) -> Subject | None:
        """The user's subject, if there is one. A `user_id` of None is the tenant's own."""
        if subject := self.cache.by_user(tenant, user_id):
            return subject
        link = self._store.get(f"links/{self._root.link(tenant, user_id)}")
        return self.by_id(link["subject"]) if link else None

    def ensure(self, tenant: str, user_ids: Sequence[str | None]) -> list[Subject]:
        """Each user's subject, made if need be. Of racing callers all get the same one."""
        found = {user_id: self.find(tenant, user_id) for user_id in set(user_ids)}
        if missing := [user_id for user_id, subject in found.items() if subject is None]:
            with self._store.batch():
                made = [self._create(tenant, user_id) for user_id in missing]
            found.update(zip(missing, map(self.by_id, made), strict=True))
        subjects = [subject for user_id in user_ids if (subject := found[user_id])]
        if len(subjects) < len(user_ids):
            raise ServiceUnavailable("A user is being erased at this moment; retry.")
        return subjects

    def is_erased(self, subject_id: str) -> bool:
        return self._store.get(f"erased/{subject_id}") is not None

    def erased_at(self, tenant: str, user_id: str | None) -> datetime | None:
        """When this user id was last erased, for as long as that is remembered."""
        tombstone = self._store.get(f"tombstones/{self._root.link(tenant, user_id)}")
        return datetime.fromisoformat(tombstone["time"]) if tombstone else None

    def _create(self, tenant: str, user_id: str | None) -> str:
        link, id, key = self._root.link(tenant, user_id), self._root.new_subject_id(), os.urandom(32)
        sealed = None if user_id is None else Subject(id, tenant, None, key).seal(user_id.encode(), "user")
        entry = {
            "tenant": tenant,
            "key": key.hex(),
            "generation": 1,
            "link": link,
            "user": sealed and sealed.hex(),
            "not_before": self.erased_at(tenant, user_id),
        }
        # The key before the link, so that no link ever leads to a missing key.
        self._store.put(f"subjects/{id}", entry)
        winner: str = self._store.create(f"links/{link}", {"subject": id})["subject"]
        if winner != id:
            self._store.delete(f"subjects/{id}")
        return winner

    def _being_erased(self) -> list[str]:
        return self._store.names("open")
