"""Runs the learned reader for the embed processor, and sends its findings as commands."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mnemolog.language.embedders import Embedders
from mnemolog.language.indexing import embedding_text
from mnemolog.memory.findings import Earlier, findings_of, is_readable, pending_findings
from mnemolog.perception.reader import ENCODER, Reader, Reading
from mnemolog.schemas.access import SYSTEM
from mnemolog.schemas.envelope import entry
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.findings import read_findings, read_turns_before
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.stores import Stores

_RETRY_SECONDS = 600.0
_SEND_SECONDS = 60.0

logger = logging.getLogger(__name__)


class TurnReader:
    def __init__(self, stores: Stores, embedders: Embedders) -> None:
        self._stores, self._embedders = stores, embedders
        self._reader: Reader | None = None
        self._retry_at = 0.0

    def read(
        self, space: EmbeddingSpace, memories: Sequence[tuple[Subject, Record]]
    ) -> dict[int, NDArray[np.float32]]:
        """Returns once the findings are safe in Kafka, so call it before storing the memories' vectors.

        If the space is the reader's own encoder's, the same pass gives the vectors of the turns that it read.
        They are returned by their place in `memories`.
        """
        policies = self._stores.policies
        places = [
            place
            for place, (subject, record) in enumerate(memories)
            if is_readable(record) and policies.get(subject.tenant).perception.reader
        ]
        if not (space.active and places) or (reader := self._load()) is None:
            return {}
        vectors, readings = reader.read([_as_embedded(memories[place][1]) for place in places])
        by_subject: dict[Subject, list[tuple[Record, Reading]]] = {}
        for place, reading in zip(places, readings, strict=True):
            by_subject.setdefault(memories[place][0], []).append((memories[place][1], reading))
        sent = [
            future
            for subject, read in by_subject.items()
            if (entries := self._commands(reader, subject, read))
            for future in self._stores.send(subject, SYSTEM, entries)
        ]
        for future in sent:
            future.result(_SEND_SECONDS)
        return dict(zip(places, vectors, strict=True)) if (space.model, space.url) == (ENCODER, None) else {}

    def fault(self) -> str | None:
        if self._reader is None and time.monotonic() < self._retry_at:
            return "cannot load the reader, so turns get no findings. Its log says why"
        return None

    def _commands(self, reader: Reader, subject: Subject, read: list[tuple[Record, Reading]]) -> list[bytes]:
        policies, database = self._stores.policies, self._stores.database
        pending: list[Record] = []
        stored: list[list[Record]] = []  # loaded when a turn first needs them

        def earlier(turn: Record) -> Earlier:
            with database.connection() as connection:
                if not stored:
                    stored.append(read_findings(connection, subject))
                return Earlier(read_turns_before(connection, subject, turn), [*pending[::-1], *stored[0]])

        entries, policy = [], policies.get(subject.tenant)
        for turn, reading in sorted(read, key=lambda each: each[0].number):
            if command := findings_of(
                turn, reading, subject.user_id, policy, partial(earlier, turn), reader.replacements
            ):
                pending += pending_findings(turn, command)
                entries.append(entry(command.encode(), datetime.now(UTC), "command"))
        return entries

    def _load(self) -> Reader | None:
        """With another embedder, the reader's encoder may fail to download. Vectors go on without it."""
        if self._reader is None and time.monotonic() >= self._retry_at:
            try:
                self._reader = Reader.load(self._embedders)
            except (SetupRequired, ServiceUnavailable) as error:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                logger.error(
                    "Turns get no findings; run `mnemolog reperceive` once this is mended: %s", error
                )
        return self._reader


def _as_embedded(turn: Record) -> tuple[str, int]:
    """The text behind its vector, and where in that the turn's own words start."""
    text = embedding_text(turn) or turn.text
    return text, len(text) - len(turn.text)
