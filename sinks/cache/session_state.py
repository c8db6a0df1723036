"""Passing state, such as a user's mood: sealed in Valkey for one conversation session, and nowhere else."""

from functools import partial
from typing import Any

import orjson
import valkey

from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks.cache.turns import TurnCache, is_wrong_type, reaching

# For a session that nobody ends, counted from the last read or write.
LIFETIME_SECONDS = 60 * 60


class SessionStateCache:
    """Its keys are among the subject's, so `TurnCache.purge` removes them."""

    def __init__(self, cache: TurnCache) -> None:
        self._cache = cache

    def get(self, subject: Subject, session_id: str) -> dict[str, Any]:
        name = _name(subject, session_id)
        with reaching():
            try:
                sealed = self._cache.client.getex(self._cache.key(subject.id, name), ex=LIFETIME_SECONDS)
            except valkey.ResponseError as error:
                if not is_wrong_type(error):
                    raise
                sealed = None
        return _opened(subject, name, sealed)

    def all(self, subject: Subject) -> list[dict[str, Any]]:
        """The state of each live conversation session. Their ids are not kept."""
        stem = self._cache.key(subject.id, "")
        names = [key.decode().removeprefix(stem) for key in sorted(self._cache.keys_of(subject.id))]
        names = [name for name in names if name.startswith("mood:")]
        with reaching():
            found = self._cache.client.mget([stem + name for name in names]) if names else []
        return list(filter(None, map(partial(_opened, subject), names, found)))

    def put(self, subject: Subject, session_id: str, state: dict[str, Any]) -> None:
        name = _name(subject, session_id)
        sealed = subject.seal(orjson.dumps(state), name)
        with reaching():
            self._cache.client.set(self._cache.key(subject.id, name), sealed, ex=LIFETIME_SECONDS)

    def drop(self, subject: Subject, session_id: str) -> None:
        with reaching():
            self._cache.client.delete(self._cache.key(subject.id, _name(subject, session_id)))


def _opened(subject: Subject, name: str, sealed: bytes | None) -> dict[str, Any]:
    """A damaged state counts as one that has run out."""
    try:
        return {} if sealed is None else dict(orjson.loads(subject.open(sealed, name)))
    except BrokenSeal:
        return {}


def _name(subject: Subject, session_id: str) -> str:
    return "mood:" + subject.hash("mood", session_id).hex()
