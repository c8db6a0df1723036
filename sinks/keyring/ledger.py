"""The erasure ledger: every deletion, free of content. It outlives any backup of the data.

open/ID                 an erasure that is not finished; written first, so that a crash cannot lose it
ledger/ID               the request, for good
listed/TENANT/TIME-ID   the tenant's requests, in order
results/ID              how it ended, with the certificate

An erasure's id is a hash of its reference, so a repeat finds it. One that deleted nothing does not use its
reference up: the next erasure under that reference has an id that is a hash of this one's.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from mnemolog.schemas.erasure import Deletion, Erasure, Scope
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import new_id
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.keyring.outside import Outside
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.shredder import Shredder
from mnemolog.sinks.keyring.store import Store
from mnemolog.sinks.keyring.subjects import Subjects

_PAGE = 500
_NAMES_WHAT = {"scope", "subject", "spans_tenant", "memory_id", "mentions", "session_hash", "agent_id"}


class Open(NamedTuple):
    deletion: Deletion
    # For the sinks that know a session by its id: sealed under the subject's key, and gone at the close.
    sealed_session: bytes | None

    def session_id(self, subject: Subject) -> str | None:
        sealed = self.sealed_session
        return None if sealed is None else subject.open(sealed, f"erasure/{self.deletion.id}").decode()


class Entered(NamedTuple):
    deletion: Deletion
    repeated: bool  # the request was in the ledger already


def listed_as(deletion: Deletion) -> str:
    """TIME-ID, which sorts by time."""
    return f"{deletion.requested_at.astimezone(UTC):%Y%m%d%H%M%S%f}-{deletion.id}"


def _reused() -> InvalidRequest:
    return InvalidRequest("reference: already names another erasure; give a new one")


class Ledger:
    def __init__(self, store: Store, root: Root, subjects: Subjects, outside: Outside) -> None:
        self._store = store
        self._root = root
        self._subjects = subjects
        self._outside = outside
        self.shredder = Shredder(store, root, subjects, outside)

    def record_user(self, asked: Deletion, user_id: str) -> Entered:
        """As `record`, for scope `user`. It also cuts the link from the user id."""
        tenant, link = asked.tenant, self._root.link(asked.tenant, user_id)
        sinks = self._outside.of_tenant(tenant, "user")

        def repeats(earlier: Deletion) -> bool:
            same = earlier.id in self.erasures_of(tenant, user_id) and earlier.mentions == asked.mentions
            has_data = self._store.get(f"links/{link}") is not None
            return same and not (has_data and self._deleted_nothing(earlier))

        with self._store.batch():
            deletion, repeated = self._place(asked, repeats)
            if not repeated:
                deletion.subject = self.shredder.subject_at(tenant, link)
                if deletion.subject is None and sinks:
                    # They may have what mnemolog does not, and receipts are by subject.
                    deletion.subject = self._subjects.ensure(tenant, [user_id])[0].id
                self.shredder.bury(link, deletion, deletion.subject)
                deletion = self._open(deletion)
                if deletion.subject is not None:
                    self.shredder.note_orders(deletion, deletion.subject, user_id, sinks)
            if deletion.subject is not None and self.is_open(deletion.id):
                self.shredder.cut_off(deletion, [deletion.subject])
        return Entered(deletion, repeated)

    def erase_subject(self, tenant: str, subject_id: str, operator: str) -> Deletion:
        """For a subject whose key is lost, and with it the user id. The erasure processor does the rest."""
        deletion = self.draft(tenant, "user", None, operator, datetime.now(UTC), subject=subject_id)
        with self._store.batch():
            self.record(deletion)
            self.shredder.cut_off(deletion, [subject_id])
        return deletion

    def draft(
        self, tenant: str, scope: Scope, reference: str | None, operator: str, now: datetime, **what: Any
    ) -> Deletion:
        id = new_id() if reference is None else self._root.hash("erasure", tenant, reference)
        return Deletion(
            id=id,
            tenant=tenant,
            scope=scope,
            reference=reference,
            operator=operator,
            requested_at=now,
            **what,
        )

    def record(self, asked: Deletion, session: tuple[Subject, str] | None = None) -> Entered:
        """From here on the erasure processor finishes it. A repeat gets the first entry."""
        with self._store.batch():
            deletion, repeated = self._place(asked, lambda earlier: _names_the_same(earlier, asked))
            if not repeated:
                sealed = session[0].seal(session[1].encode(), f"erasure/{deletion.id}") if session else None
                deletion = self._open(deletion, sealed)
        return Entered(deletion, repeated)

    def intend(self, deletion: Deletion, sealed_session: bytes | None = None) -> Deletion:
        """Open it without entering it: a plain DELETE may yet be refused."""
        entry = {
            "deletion": deletion.model_dump(mode="json"),
            "session": sealed_session and sealed_session.hex(),
        }
        return Deletion(**self._store.create(f"open/{deletion.id}", entry)["deletion"])

    def enter(self, deletion: Deletion) -> Deletion:
        with self._store.batch():
            deletion = Deletion(
                **self._store.create(f"ledger/{deletion.id}", deletion.model_dump(mode="json"))
            )
            if not deletion.plain:
                self._store.create(f"listed/{deletion.tenant}/{listed_as(deletion)}", {"id": deletion.id})
        return deletion

    def under(self, tenant: str, reference: str | None) -> list[Deletion]:
        """The erasures with this reference, oldest first. All but the last deleted nothing."""
        found: list[Deletion] = []
        id = None if reference is None else self._root.hash("erasure", tenant, reference)
        while id is not None and (deletion := self.get(id)):
            found.append(deletion)
            id = self._id_after(deletion)
        return found

    def erasures_of(self, tenant: str, user_id: str) -> list[str]:
        """The ids of the requests that named this user id, for as long as its tombstone is kept."""
        return list(self.shredder.tombstone(self._root.link(tenant, user_id))["erasures"])

    def get(self, id: str) -> Deletion | None:
        entry = self._store.get(f"ledger/{id}")
        return Deletion(**entry) if entry else None

    def entries(self) -> Iterator[Deletion]:
        """All of every tenant, in no order."""
        ids = self._store.names("ledger")
        for at in range(0, len(ids), _PAGE):
            yield from filter(None, self._store.each(self.get, ids[at : at + _PAGE]))

    def listed(self, tenant: str) -> list[str]:
        """The tenant's requests as TIME-ID, the newest first. Plain DELETEs are left out."""
        return self._store.names(f"listed/{tenant}")[::-1]

    def open_ids(self) -> list[str]:
        return self._store.names("open")

    def opened(self, id: str) -> Open | None:
        entry = self._store.get(f"open/{id}")
        if entry is None:
            return None
        return Open(Deletion(**entry["deletion"]), entry["session"] and bytes.fromhex(entry["session"]))

    def is_open(self, id: str) -> bool:
        return self._store.get(f"open/{id}") is not None

    def open_deletions(self) -> list[Deletion]:
        return [each.deletion for each in self._store.each(self.opened, self.open_ids()) if each]

    def oldest_open_seconds(self) -> float:
        """The age of the oldest erasure that is not finished; 0 if there is none."""
        now = datetime.now(UTC)
        return max([0.0, *((now - each.requested_at).total_seconds() for each in self.open_deletions())])

    def shred(self, deletion: Deletion) -> None:
        """Destroy the keys that it covers, and with them the sealed user ids."""
        self.shredder.shred(self.shredder.cut_off(deletion, self.shredder.covered(deletion)))

    def conclude(self, result: Erasure) -> Erasure:
        """The first result stands."""
        return Erasure(**self._store.create(f"results/{result.id}", result.model_dump(mode="json")))

    def result(self, id: str) -> Erasure | None:
        entry = self._store.get(f"results/{id}")
        return Erasure(**entry) if entry else None

    def close(self, deletion: Deletion) -> None:
        with self._store.batch():
            if deletion.whole:
                self.shredder.clear(deletion)
            self._store.delete(f"open/{deletion.id}")

    def _place(self, asked: Deletion, repeats: Callable[[Deletion], bool]) -> Entered:
        """The earlier erasure that it repeats, or the request with the next id of its reference."""
        earlier = self.under(asked.tenant, asked.reference)
        if same := next(filter(repeats, reversed(earlier)), None):
            return Entered(same, True)
        if earlier and not self._deleted_nothing(earlier[-1]):
            raise _reused()
        return Entered(asked.model_copy(update={"id": self._id_after(earlier[-1])} if earlier else {}), False)

    def _open(self, asked: Deletion, sealed_session: bytes | None = None) -> Deletion:
        deletion = self.enter(self.intend(asked, sealed_session))
        if not _names_the_same(deletion, asked):  # Vault has no transactions, so another request can win
            raise _reused()
        return deletion

    def _id_after(self, deletion: Deletion) -> str:
        return self._root.hash("erasure after", deletion.id)

    def _deleted_nothing(self, deletion: Deletion) -> bool:
        return deletion.found_nothing or bool((result := self.result(deletion.id)) and result.deleted_nothing)


def _names_the_same(one: Deletion, other: Deletion) -> bool:
    return one.model_dump(include=_NAMES_WHAT) == other.model_dump(include=_NAMES_WHAT)
