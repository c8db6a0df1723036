"""The erasure ledger: every deletion, free of content. It outlives any backup of the data.

ledger/ID     the request
open/SUBJECT  an erasure that some sink has not finished
"""

from datetime import datetime

from mnemolog.schemas.erasure import Deletion
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import new_id
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Store
from mnemolog.sinks.keyring.subjects import Subjects


class Ledger:
    def __init__(self, store: Store, root: Root, subjects: Subjects) -> None:
        self._store = store
        self._root = root
        self._subjects = subjects

    def erase_user(
        self, tenant: str, user_id: str, reference: str | None, operator: str, now: datetime
    ) -> Deletion:
        """Record the request and cut the link from the user id. A repeated reference gets the first entry."""
        id = new_id() if reference is None else self.id_of(tenant, reference)
        link = self._root.link(tenant, user_id)
        with self._store.batch():
            earlier = self._store.get(f"tombstones/{link}") or {"erasures": [], "subject": None}
            deletion = self.get(id)
            if deletion is None:
                linked = self._store.get(f"links/{link}")
                # With no link, an earlier erasure that is still open is the one to wait for.
                subject = linked["subject"] if linked else earlier["subject"]
                if not linked and not (subject and self.is_open(subject)):
                    subject = None
                tombstone = {"time": now, "erasures": [*earlier["erasures"], id], "subject": subject}
                self._store.put(f"tombstones/{link}", tombstone)
                deletion = Deletion(
                    id=id,
                    tenant=tenant,
                    scope="user",
                    subject=subject,
                    reference=reference,
                    operator=operator,
                    requested_at=now,
                )
                deletion = Deletion(**self._store.create(f"ledger/{id}", deletion.model_dump(mode="json")))
            elif id not in earlier["erasures"]:
                raise InvalidRequest("reference: already names the erasure of another user; give a new one")
            self._unlink(deletion)
        return deletion

    def id_of(self, tenant: str, reference: str) -> str:
        return self._root.hash("erasure", tenant, reference)

    def get(self, id: str) -> Deletion | None:
        entry = self._store.get(f"ledger/{id}")
        return Deletion(**entry) if entry else None

    def is_open(self, subject_id: str) -> bool:
        return self._store.get(f"open/{subject_id}") is not None

    def open_deletions(self) -> list[Deletion]:
        entries = (self._store.get(f"open/{subject}") for subject in self._store.names("open"))
        return [deletion for entry in entries if entry and (deletion := self.get(entry["erasure"]))]

    def shred(self, deletion: Deletion) -> None:
        """Destroy the subject's key, and with it the sealed user id."""
        with self._store.batch():
            self._unlink(deletion)
            self._store.delete(f"subjects/{deletion.subject}")

    def close(self, subject_id: str) -> None:
        self._store.delete(f"open/{subject_id}")

    def _unlink(self, deletion: Deletion) -> None:
        subject = deletion.subject
        entry = self._store.get(f"subjects/{subject}")
        if subject is None or entry is None:
            return
        # Open first: whatever happens next, the erasure processor finds the request and finishes it.
        self._store.create(f"open/{subject}", {"erasure": deletion.id})
        self._store.create(f"erased/{subject}", {"erasure": deletion.id})
        if self._store.get(f"links/{entry['link']}") == {"subject": subject}:
            self._store.delete(f"links/{entry['link']}")
        self._subjects.cache.drop([subject])
