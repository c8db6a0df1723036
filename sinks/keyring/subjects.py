"""Subjects' keys, and the only link from a user id to its data.

subjects/ID        the key, with the user id sealed under it
members/TENANT/ID  when the subject was made; it stays until the subject's erasure is finished
links/HASH         the subject that a user id has now
tombstones/HASH    when a user id, or a whole tenant, was last erased
erased/ID          the erasure that accounts for a missing key
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import NotFound, NotPermitted, ServiceUnavailable
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Store, Value

# An erased subject is listed for at least this long. So a process that has looked at the list
# within it has missed none, and one that has not drops every key.
GRACE_SECONDS = 3.0
_LOOK_SECONDS = 0.25
_IDLE_SECONDS = 600.0
_MAX_SUBJECTS = 20_000

OTHER_USER = "user_id: this API key is limited to another user"

_caller: ContextVar[Credential | None] = ContextVar("caller", default=None)


class KeyCache:
    """A process's copies of subjects' keys, which an erasure outlasts."""

    def __init__(self, being_erased: Callable[[], Iterable[str]]) -> None:
        self.capacity = _MAX_SUBJECTS
        self._being_erased = being_erased
        self._lock = threading.RLock()
        self._used: dict[str, tuple[Subject, float]] = {}  # least recently used first
        self._users: dict[tuple[str, str | None], str] = {}
        self._listeners: list[Callable[[str], None]] = []
        self._looked_at = time.monotonic()
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None

    def on_drop(self, listener: Callable[[str], None]) -> None:
        """`listener` gets the id of each subject whose key leaves. It drops what it has of theirs."""
        self._listeners.append(listener)

    def by_id(self, subject_id: str) -> Subject | None:
        now = time.monotonic()
        with self._lock:
            if subject_id not in self._used or now - self._looked_at > GRACE_SECONDS:
                return None
            subject, _ = self._used.pop(subject_id)
            self._used[subject_id] = subject, now
            return subject

    def by_user(self, tenant: str, user_id: str | None) -> Subject | None:
        return self.by_id(self._users.get((tenant, user_id), ""))

    def add(self, subject: Subject, read_at: float) -> Subject:
        """`read_at` is when the caller began to read the key, by `time.monotonic`."""
        with self._lock:
            if self._watcher is None:
                self._looked_at = read_at
                self._watcher = threading.Thread(target=self._watch, name="key-cache", daemon=True)
                self._watcher.start()
            # A slow read may have missed a whole erasure: its next look must drop this key.
            self._looked_at = min(self._looked_at, read_at)
            subject, _ = self._used.setdefault(subject.id, (subject, read_at))
            self._users[subject.tenant, subject.user_id] = subject.id
            return subject

    def drop(self, subject_ids: Iterable[str]) -> None:
        for subject_id in subject_ids:
            with self._lock:
                subject, _ = self._used.pop(subject_id, (None, 0))
                if subject and self._users.get((subject.tenant, subject.user_id)) == subject_id:
                    del self._users[subject.tenant, subject.user_id]
            for listener in self._listeners:
                listener(subject_id)

    def drop_erased(self) -> None:
        self.drop(self._being_erased())

    def close(self) -> None:
        self._closed.set()
        if self._watcher is not None:
            self._watcher.join()

    def _watch(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            started = time.monotonic()
            try:
                erased = list(self._being_erased())
            except ServiceUnavailable:
                erased = None
            self.drop(self._outlived(time.monotonic()))
            if erased is not None:
                self.drop(erased)
                self._looked_at = started

    def _outlived(self, now: float) -> list[str]:
        with self._lock:
            if now - self._looked_at > GRACE_SECONDS:
                return list(self._used)
            outlived: list[str] = []
            for subject_id, (_, used_at) in self._used.items():
                if now - used_at < _IDLE_SECONDS and len(self._used) - len(outlived) <= self.capacity:
                    break
                outlived.append(subject_id)
            return outlived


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


@contextmanager
def acting_as(caller: Credential) -> Iterator[None]:
    """Applies to the tasks and the `to_thread` calls that start inside it."""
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
    """Confines an API key that is limited to one user. Every `Subject` comes from here, so no route has to.

    Naming another user is refused whether or not they exist. Coming upon one by an id finds nothing.
    """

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
