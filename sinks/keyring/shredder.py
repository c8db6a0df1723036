"""What erasing a user or a tenant does to the keyring. Every call can be repeated.

orders/ID/SUBJECT  a subject of an open erasure, with its user id sealed to each outside sink
dropping/SUBJECT   tells every process to drop its copy of the key
"""

from collections.abc import Sequence
from datetime import datetime

from mnemolog.schemas.erasure import Deletion
from mnemolog.schemas.outside import OutsideSink
from mnemolog.sinks.keyring.outside import Outside
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Store, Value
from mnemolog.sinks.keyring.subjects import Subjects, unseal


class Shredder:
    def __init__(self, store: Store, root: Root, subjects: Subjects, outside: Outside) -> None:
        self._store = store
        self._root = root
        self._subjects = subjects
        self._outside = outside

    def subject_at(self, tenant: str, link: str) -> str | None:
        """The user's subject or, failing that, the one whose erasure is still to be waited for."""
        # The link first: an erasure writes the tombstone before it cuts the link.
        if linked := self._store.get(f"links/{link}"):
            return str(linked["subject"])
        subject: str | None = self.tombstone(link)["subject"]
        return subject if subject and self._store.get(f"members/{tenant}/{subject}") else None

    def tombstone(self, link: str) -> Value:
        return self._store.get(f"tombstones/{link}") or {"time": None, "erasures": [], "subject": None}

    def bury(self, link: str, deletion: Deletion, subject_id: str | None) -> None:
        """From here on, events of this user or tenant from before the request are refused."""
        earlier, time = self.tombstone(link), deletion.requested_at
        if deletion.id not in earlier["erasures"]:
            time = max(time, datetime.fromisoformat(earlier["time"])) if earlier["time"] else time
            tombstone = {"time": time, "erasures": [*earlier["erasures"], deletion.id], "subject": subject_id}
            self._store.put(f"tombstones/{link}", tombstone)

    def expire_tombstones(self, before: datetime) -> int:
        """After this nothing shows that these user ids were ever here. Gives their number."""

        def expire(link: str) -> bool:
            entry = self._store.get(f"tombstones/{link}")
            if entry is not None and datetime.fromisoformat(entry["time"]) >= before:
                return False
            # Vault keeps a discarded path, which is the hash itself. The tombstone goes last, to resume by.
            if self._store.get(f"links/{link}") is None:
                self._store.delete(f"links/{link}")
            if self._store.get(f"tombstones/{link}") == entry:
                self._store.delete(f"tombstones/{link}")
            return True

        expired, links = 0, self._store.names("tombstones")
        for at in range(0, len(links), 500):
            with self._store.batch():
                expired += sum(self._store.each(expire, links[at : at + 500]))
        return expired

    def covered(self, deletion: Deletion) -> list[str]:
        """The subjects that it erases. One that is made after a tenant's erasure has no past, and stays."""
        if not deletion.spans_tenant:
            return [deletion.subject] if deletion.subject else []
        self.bury(self._root.tenant_link(deletion.tenant), deletion, None)
        members = self._subjects.members(deletion.tenant, before=deletion.requested_at)
        return sorted({*members, *self._store.names(f"orders/{deletion.id}")})

    def note_orders(
        self, deletion: Deletion, subject_id: str, user_id: str | None, sinks: Sequence[OutsideSink]
    ) -> None:
        orders = self._outside.orders(sinks, deletion, subject_id, user_id=user_id)
        self._store.create(f"orders/{deletion.id}/{subject_id}", {"orders": orders})

    def orders(self, deletion: Deletion, subject_id: str) -> dict[str, str]:
        return dict((self._store.get(f"orders/{deletion.id}/{subject_id}") or {}).get("orders", {}))

    def cut_off(self, deletion: Deletion, subject_ids: Sequence[str]) -> Sequence[str]:
        """No process gets these keys again, and the user ids lead to them no more."""
        sinks = self._outside.of_tenant(deletion.tenant, deletion.scope)
        is_open = self._store.get(f"open/{deletion.id}") is not None

        def cut(id: str) -> None:
            entry = self._store.get(f"subjects/{id}")
            # The orders first: only the key can tell whom the outside sinks must delete.
            if is_open:
                self.note_orders(
                    deletion, id, unseal(id, entry).user_id if entry else None, sinks if entry else []
                )
            self._store.create(f"erased/{id}", {"erasure": deletion.id})
            if entry is not None:
                self._store.create(f"dropping/{id}", {"erasure": deletion.id})
                if deletion.scope == "user":
                    self.bury(entry["link"], deletion, id)
                self._store.discard(f"links/{entry['link']}", {"subject": id})

        with self._store.batch():
            self._store.each(cut, subject_ids)
        self._subjects.cache.drop(subject_ids)
        return subject_ids

    def shred(self, subject_ids: Sequence[str]) -> None:
        """Only for subjects that are cut off."""
        with self._store.batch():
            self._store.each(lambda id: self._store.delete(f"subjects/{id}"), subject_ids)

    def dropped(self, subject_ids: Sequence[str]) -> None:
        """Only once `GRACE_SECONDS` have passed since they were cut off."""
        with self._store.batch():
            self._store.each(lambda id: self._store.delete(f"dropping/{id}"), subject_ids)

    def clear(self, deletion: Deletion) -> None:
        """Remove what a finished erasure needed."""

        def clear(id: str) -> None:
            for path in (f"dropping/{id}", f"members/{deletion.tenant}/{id}", f"orders/{deletion.id}/{id}"):
                self._store.delete(path)

        with self._store.batch():
            self._store.each(clear, self.covered(deletion))

    def erased(self) -> list[tuple[str, str]]:
        """Every erased subject, with the id of its first erasure."""
        ids = self._store.names("erased")
        entries = self._store.each(lambda id: self._store.get(f"erased/{id}"), ids)
        return [(id, entry["erasure"]) for id, entry in zip(ids, entries, strict=True) if entry]
