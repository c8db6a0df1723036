"""From an encoded event and the state before it to the changes that it makes."""

from mnemolog.schemas.needs import Needs
from mnemolog.stream_processors.rules.draft import Draft
from mnemolog.stream_processors.rules.encoded import Encoded
from mnemolog.stream_processors.rules.keyed import decide_keyed
from mnemolog.stream_processors.rules.state import Decision, Occasion, State


def add_needs(needs: Needs, encoded: Encoded) -> None:
    """Name all that `decide` may look at for this event."""
    if encoded.event.key is not None:
        needs.keys.add(encoded.event.key)


def decide(state: State, encoded: Encoded, occasion: Occasion) -> Decision:
    """`state` is left as it is; the caller evolves it with each change."""
    if encoded.rejected is not None:
        return Decision("rejected", reason=encoded.rejected)
    draft = Draft(state, encoded, occasion)
    if encoded.event.key is not None:
        return decide_keyed(draft, encoded.event.key)
    turn = draft.create(draft.compose(encoded.event.type, encoded.parts[0].text, rule="turn"))
    return Decision("applied", tuple(draft.changes), turn, "turn")
