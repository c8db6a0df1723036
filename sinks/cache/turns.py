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

# A worker that was paused must not put an older state over a newer one. Gives the newer one's seq, or 0.
# A key of another type, or with no number for its seq, is replaced.
_REPLACE = """
local stored = tonumber(redis.pcall('HGET', KEYS[1], 'seq')) or -1
if stored > tonumber(ARGV[1]) then return math.min(math.ceil(stored), 2^53) end
redis.call('DEL', KEYS[1])
if #ARGV > 2 then
    redis.call('HSET', KEYS[1], 'seq', ARGV[1], unpack(ARGV, 3))
    redis.call('EXPIRE', KEYS[1], ARGV[2])
end
return 0
"""
_decode = msgspec.msgpack.Decoder(list[SealedTurn]).decode


class TurnCache:
    """Connects on first use. Safe to share between threads."""

    def __init__(self, url: str, prefix: str = "mnemolog") -> None:
        self._prefix, self._filled = prefix, f"{prefix}:filled"
        self.client: Any = valkey.from_url(  # type: ignore[no-untyped-call]
            url, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT, retry=Retry(NoBackoff(), 0)
        )

    def read(self, subject_id: str, session_hash: bytes, seq: int) -> list[SealedTurn] | None:
        """None unless it has this session exactly as it stood at `seq`."""
        with reaching():
            try:
                stored, turns = self.client.hmget(self.key(subject_id), ["seq", session_hash.hex()])
                return None if turns is None or int(stored) != seq else _decode(turns)
            except valkey.ResponseError as error:
                if not is_wrong_type(error):
                    raise
            except (TypeError, ValueError, msgspec.DecodeError):
                pass
        self.discard(subject_id)
        return None

    def write(self, subjects: Mapping[str, LiveSessions]) -> dict[str, int]:
        """Gives the subjects that it left alone, each with the later seq that its entry has."""
        with reaching(), self.client.pipeline(transaction=False) as pipeline:
            for subject_id, live in subjects.items():
                fields = [
                    (session.hex(), msgspec.msgpack.encode(turns)) for session, turns in live.turns.items()
                ]
                flat = [part for pair in fields for part in pair]
                pipeline.eval(_REPLACE, 1, self.key(subject_id), live.seq, LIFETIME_SECONDS, *flat)
            return {id: seq for id, seq in zip(subjects, pipeline.execute(), strict=True) if seq}

    def discard(self, subject_id: str) -> None:
        """Drops a damaged entry. It may not be the only one, so the sink then writes all of them again."""
        with reaching():
            self.client.delete(self.key(subject_id))
            self.client.delete(self._filled)

    def is_filled(self) -> bool:
        """False once Valkey has lost its keys, or `discard` has found one damaged."""
        with reaching():
            return bool(self.client.touch(self._filled))  # touched, so that it is never evicted

    def mark_filled(self) -> None:
        with reaching():
            self.client.set(self._filled, 1)

    def purge(self, subject_id: str) -> int:
        """Removes every key of the subject, looks again, and says how many there were."""
        with reaching():
            stored = self.keys_of(subject_id)
            if stored:
                self.client.delete(*stored)
        if stored and self.keys_of(subject_id):
            raise ServiceUnavailable("Valkey still has keys of an erased subject; retry.")
        return len(stored)

    def keys_of(self, subject_id: str) -> set[bytes]:
        with reaching():
            return set(self.client.scan_iter(self.key(subject_id, "*"), count=5_000))

    def ping(self) -> None:
        with reaching():
            self.client.ping()

    def close(self) -> None:
        self.client.close()

    def key(self, subject_id: str, name: str = "turns") -> str:
        return f"{self._prefix}:{{{subject_id}}}:{name}"


def is_wrong_type(error: valkey.ResponseError) -> bool:
    return str(error).startswith("WRONGTYPE")


@contextmanager
def reaching() -> Iterator[None]:
    try:
        yield
    except valkey.ValkeyError as error:
        raise ServiceUnavailable(f"Valkey is unavailable ({type(error).__name__}); retry later.") from None
