"""For frameworks whose writes give no outcome: such a write has taken effect, or it raises."""

from collections.abc import Iterable

from mnemolog.producers.http.base import log
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable
from mnemolog.schemas.fields import HELD
from mnemolog.schemas.outcome import Outcome


def require_stored(outcomes: Iterable[Outcome], *, fail_open: bool) -> None:
    for outcome in outcomes:
        if outcome.status in ("rejected", "erased"):
            raise InvalidRequest(f"the write was refused: {outcome.reason}")
        if outcome.status == "accepted" and not fail_open:
            raise ServiceUnavailable("the write is safe in Kafka, but is not decided yet and cannot be read")
        if outcome.status in HELD:
            log.warning("mnemolog: a write is %s, and waits for a review: %s", outcome.status, outcome.reason)
