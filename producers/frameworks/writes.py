"""What the adapters' writes share. Their frameworks have no outcomes, so a write takes effect or raises."""

from collections.abc import Iterable

from mnemolog.schemas.errors import HeldForReview, InvalidRequest, ServiceUnavailable
from mnemolog.schemas.fields import HELD
from mnemolog.schemas.outcome import Outcome

# The keys under which the adapters keep what is theirs alone.
ADAPTER_KEYS = ("transcript/", "langgraph/", "langgraph-user/", "mem0-user", "adk/")


def require_stored(outcomes: Iterable[Outcome], *, fail_open: bool) -> None:
    for outcome in outcomes:
        if outcome.status in ("rejected", "erased"):
            raise InvalidRequest(f"the write was refused: {outcome.reason}")
        if outcome.status == "accepted" and not fail_open:
            raise ServiceUnavailable("the write is safe in Kafka, but is not decided yet and cannot be read")
        if outcome.status in HELD:
            raise HeldForReview(f"the write is {outcome.status}, and cannot be read: {outcome.reason}")
