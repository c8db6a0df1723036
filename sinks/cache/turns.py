"""Recent turns in Valkey: one hash for each subject, with a field for each live conversation session.

A key names the subject's opaque id, a field is a keyed hash, and the turns stay sealed as Postgres has them.
An entry carries the subject's `memory_seq`, and counts only while Postgres still has that one.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec
import valkey
from valkey.backoff import NoBackoff
from valkey.retry import Retry

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.postgres.search import LiveSessions, SealedTurn

LIFETIME_SECONDS = 15 * 60
_TIMEOUT = 0.25

# A worker that was paused must not put an older state over a newer one.
_REPLACE = """
if tonumber(redis.call('HGET', KEYS[1], 'seq') or -1) >= tonumber(ARGV[1]) then return 0 end
redis.call('DEL', KEYS[1])
if #ARGV > 2 then
    redis.call('HSET', KEYS[1], 'seq', ARGV[1], unpack(ARGV, 3))
    redis.call('EXPIRE', KEYS[1], ARGV[2])
end
return 1
"""
_decode = msgspec.msgpack.Decoder(list[SealedTurn]).decode


class TurnCache:
    """Connects on first use. Safe to share between threads."""

    def __init__(self, url: str, prefix: str = "mnemolog") -> None:
        self._prefix = prefix
        self._client: Any = valkey.from_url(  # type: ignore[no-untyped-call]
            url, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT, retry=Retry(NoBackoff(), 0)
        )

    def read(self, subject_id: str, session_hash: bytes, seq: int) -> list[SealedTurn] | None:
        """None unless it holds this session exactly as it stood at `seq`."""
        with _reaching():
            held, turns = self._client.hmget(self._key(subject_id), ["seq", session_hash.hex()])
        if turns is None or held != b"%d" % seq:
            return None
        try:
            return _decode(turns)
        except msgspec.DecodeError:
            return None

    def write(self, subjects: Mapping[str, LiveSessions]) -> None:
        with _reaching(), self._client.pipeline(transaction=False) as pipeline:
            for subject_id, live in subjects.items():
                fields = [
                    (session.hex(), msgspec.msgpack.encode(turns)) for session, turns in live.turns.items()
                ]
                flat = [part for pair in fields for part in pair]
                pipeline.eval(_REPLACE, 1, self._key(subject_id), live.seq, LIFETIME_SECONDS, *flat)
            pipeline.execute()

    def purge(self, subject_id: str) -> int:
        """Removes the subject's entry, looks again, and says how many sessions it held."""
        held = self.count(subject_id)
        with _reaching():
            self._client.delete(self._key(subject_id))
        if self.count(subject_id):
            raise ServiceUnavailable("Valkey still holds an erased subject's turns; retry.")
        return held

    def count(self, subject_id: str) -> int:
        with _reaching():
            return max(int(self._client.hlen(self._key(subject_id))) - 1, 0)

    def ping(self) -> None:
        with _reaching():
            self._client.ping()

    def close(self) -> None:
        self._client.close()

    def _key(self, subject_id: str) -> str:
        return f"{self._prefix}:{{{subject_id}}}:turns"


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except valkey.ValkeyError as error:
        raise ServiceUnavailable(f"Valkey is away ({type(error).__name__}); retry later.") from None
