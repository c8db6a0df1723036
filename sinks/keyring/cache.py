"""A process's copies of subjects' keys, which an erasure outlasts."""

import threading
import time
from collections.abc import Callable, Iterable

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.sealing import Subject

# An erased subject is listed for at least this long. So a process that has looked at the list
# within it has missed none, and one that has not drops every key.
GRACE_SECONDS = 3.0
_LOOK_SECONDS = 0.25
_IDLE_SECONDS = 600.0
_MAX_SUBJECTS = 20_000


class KeyCache:
    def __init__(self, being_erased: Callable[[], Iterable[str]]) -> None:
        self._being_erased = being_erased
        self._lock = threading.RLock()
        self._used: dict[str, tuple[Subject, float]] = {}  # least recently used first
        self._users: dict[tuple[str, str | None], str] = {}
        self._listeners: list[Callable[[str], None]] = []
        self._looked_at = time.monotonic()
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None

    def on_drop(self, listener: Callable[[str], None]) -> None:
        """`listener` gets the id of each subject whose key leaves. It drops what it holds of theirs."""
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
                if now - used_at < _IDLE_SECONDS and len(self._used) - len(outlived) <= _MAX_SUBJECTS:
                    break
                outlived.append(subject_id)
            return outlived
