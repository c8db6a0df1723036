"""From an encoded event and the state before it to the changes that it makes."""

from mnemolog.memory.compare_and_swap import decide_keyed
from mnemolog.memory.draft import Draft
from mnemolog.memory.state import Decision, State
from mnemolog.memory.talk.turns import decide_talk
from mnemolog.perception.perceived import SOMEONE, Perceived
from mnemolog.perception.rules.claims import key_of
from mnemolog.perception.rules.entities import ANY_KIND
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.read_set import ReadSet

# A fact whose value is an id has that id's key as its repeat key.
_ID_KEYS = key_of(ANY_KIND, "")


def add_reads(reads: ReadSet, perceived: Perceived) -> None:
    """Name all that `decide` may look at for this event."""
    if perceived.event.key is not None:
        reads.keys.add(perceived.event.key)
        return
    for part in perceived.parts:
        if part.repeat_key is not None:
            reads.repeat_keys.add(part.repeat_key)
        reads.keys.update(part.spare_keys)
        if part.revision is not None:
            reads.repeat_keys.update(key for key in part.spare_keys if key.startswith(_ID_KEYS))
        for claim in part.claims:
            if SOMEONE not in claim.key:
                reads.keys.add(claim.key)
                if claim.key.startswith(_ID_KEYS):
                    reads.repeat_keys.add(claim.key)
        if part.looks_back:
            reads.sessions.add(perceived.event.session_id)
            reads.latest |= part.looks_far


def decide(state: State, perceived: Perceived, context: EventContext) -> Decision:
    """`state` is left as it is; the caller evolves it with each change."""
    if perceived.rejected is not None:
        return Decision("rejected", reason=perceived.rejected)
    if perceived.ignored is not None:
        return Decision("ignored", rule=perceived.ignored)
    draft = Draft(state, perceived, context)
    return decide_talk(draft) if perceived.event.key is None else decide_keyed(draft, perceived.event.key)
