"""Sends a file's events, a window at a time, and counts what became of them."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Unpack

from mnemolog.producers.http.base import UNCONFIRMED
from mnemolog.producers.http.client import Client
from mnemolog.producers.http.plan import Plan, Send
from mnemolog.producers.importers.files import File, FileReader
from mnemolog.producers.importers.rows import BadRow, Found, ReadOptions
from mnemolog.schemas.errors import InvalidRequest, RateLimited, ServiceUnavailable
from mnemolog.schemas.event import fingerprint
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.writes import Results

# A live write waits behind one window at most.
WINDOW = 250
WINDOW_BYTES = 2 * 1024 * 1024
PATIENCE_SECONDS = 120.0
BAD_ROWS_KEPT = 1_000


@dataclass(slots=True)
class ImportReport:
    """An event that was imported before is counted under its first outcome."""

    events: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)  # how many got each status
    skipped: int = 0  # messages in which nothing is said, and rows that a mapping leaves out
    bad: int = 0  # rows that could not be read, and events that were rejected
    bad_rows: list[BadRow] = field(default_factory=list)  # the first thousand of them
    encoding: str | None = None
    redacted: int = 0  # events from which a secret was removed


class Importer:
    """With no client it is a dry run. `watch` is told of each event that is done with, and each bad row."""

    def __init__(
        self,
        client: Client | None,
        window: int = WINDOW,
        watch: Callable[[Found | BadRow], object] | None = None,
        *,
        allow_erased: bool = False,
    ) -> None:
        if not 1 <= window <= 1_000:
            raise InvalidRequest("window: must be from 1 to 1000")
        self.report = ImportReport()
        self._client = client
        self._window = window
        self._allow_erased = allow_erased
        self._written_at: datetime | None = None
        self._watch = watch or (lambda found: None)

    def run(self, reader: FileReader) -> ImportReport:
        self._written_at = None if self._allow_erased else reader.written_at or datetime.now(UTC)
        window: list[Found] = []
        size = 0
        for found in reader:
            if isinstance(found, BadRow):
                self._note_bad(found)
                continue
            window.append(found)
            size += found.size
            if len(window) == self._window or size >= WINDOW_BYTES:
                self._send(window)
                window, size = [], 0
        self._send(window)
        self.report.skipped = reader.skipped
        self.report.encoding = reader.text.encoding if reader.text else None
        return self.report

    def _note_bad(self, row: BadRow) -> None:
        self.report.bad += 1
        if len(self.report.bad_rows) < BAD_ROWS_KEPT:
            self.report.bad_rows.append(row)
        self._watch(row)

    def _send(self, window: list[Found]) -> None:
        if self._client is not None and window:
            for found, outcome in zip(window, self._decided(self._client, window), strict=True):
                self.report.outcomes[outcome.status] = self.report.outcomes.get(outcome.status, 0) + 1
                self.report.redacted += bool(outcome.redacted)
                if outcome.status == "rejected":
                    self._note_bad(BadRow(found.line, outcome.reason or "was rejected", found.item))
        self.report.events += len(window)
        for found in window:
            self._watch(found)

    def _decided(self, client: Client, window: list[Found]) -> list[Outcome]:
        """The next window waits for this one. Once a first has gone in, an outage is ridden out."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        outcomes: list[Outcome] = []
        while True:
            cause = "the workers have not decided its events"
            try:
                if not outcomes:
                    sent = client.send(
                        [found.event for found in window], wait=True, written_at=self._written_at
                    )
                    if lost := next((outcome for outcome in sent if outcome.status == UNCONFIRMED), None):
                        raise ServiceUnavailable(lost.reason)
                    outcomes = sent
                client._run(_ask_again(window, outcomes, client._service_wait))
                if all(outcome.status != "accepted" for outcome in outcomes):
                    return outcomes
            except (ServiceUnavailable, RateLimited) as error:
                if not (self.report.events or outcomes or isinstance(error, RateLimited)):
                    raise
                cause = str(error)
                time.sleep(min(getattr(error, "retry_after", 1.0), PATIENCE_SECONDS))
            if time.monotonic() > deadline:
                raise ServiceUnavailable(
                    f"the import stopped at line {window[0].line}: {cause}. It is safe to run it again"
                )


def import_file(
    client: Client,
    file: File,
    *,
    window: int = WINDOW,
    allow_erased: bool = False,
    **options: Unpack[ReadOptions],
) -> ImportReport:
    """Import JSON Lines, JSON or CSV. Bad rows are reported, the rest go in, and a repeat adds nothing.

    A row with no time is refused for a user who was erased, unless `allow_erased` is set.
    """
    return Importer(client, window, allow_erased=allow_erased).run(FileReader(file, **options))


def _ask_again(window: list[Found], outcomes: list[Outcome], seconds: float) -> Plan[None]:
    """Replace the outcomes that are still `accepted`, as far as one user who is not done."""
    places: dict[str | None, list[int]] = defaultdict(list)
    for place, outcome in enumerate(outcomes):
        if outcome.status == "accepted":
            places[window[place].event.user_id].append(place)
    for user_id, waiting in places.items():
        events = [window[place].event for place in waiting]
        body = {
            "user_id": user_id,
            "ids": [event.id for event in events],
            "fingerprints": [fingerprint(event.encode()) for event in events],
            "wait": True,
            "timeout": seconds,
        }
        results = (yield Send("POST", "/v1/outcomes", body=body)).read(Results).results
        for place, outcome in zip(waiting, results, strict=True):
            outcomes[place] = outcome
        if any(outcome.status == "accepted" for outcome in results):
            return
