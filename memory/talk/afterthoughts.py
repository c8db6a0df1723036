"""Short turns with no word of change that give the last statement another value: "sixth floor", "大班了"."""

from mnemolog.memory.draft import Draft
from mnemolog.memory.talk.resolving import is_turn
from mnemolog.memory.talk.targets import SHORT_CHARS
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Part
from mnemolog.perception.rules.said import Said
from mnemolog.perception.rules.values import MEASURES, Shaped, gist
from mnemolog.schemas.record import Record

REACH = 3  # turns, whoever said them


def overtaken_by(draft: Draft, part: Part) -> Record | None:
    """The speaker's last statement, if two signs point at it. That is enough to order the two, and never to
    hide one."""
    if not part.may_overtake:
        return None
    event, words = draft.event, lexicon(part.language)
    turns = [one for one in draft.recent() if is_turn(one)][:REACH]
    turn = next((one for one in turns if (one.speaker, one.role or "user") == (event.speaker, "user")), None)
    if turn is None or len(turn.text) > SHORT_CHARS or turn.text.rstrip().endswith(("?", "？")):
        return None
    said, earlier = draft.said(part.text, part.language), draft.said(turn.text, part.language)
    if said.labels or not said.people <= earlier.people:
        return None
    if said.topic and said.topic == earlier.topic:
        return None  # the same words around another number tell of another occasion
    rival = max(
        (_rivalry(said, new, earlier, old) for new in said.values for old in earlier.values), default=0
    )
    marked = words["new_state"].search(said.text) is not None
    signs = rival + marked + bool(said.fields & earlier.fields) + bool(said.traces & earlier.traces)
    return turn if signs >= (2 if rival else 3) and (rival or marked) else None


def _rivalry(said: Said, new: Shaped, earlier: Said, old: Shaped) -> int:
    """2 for two numbers of one unit, or for a word alone of the old one's class; 1 for a shared shape."""
    if new.shape != old.shape or new.shape in ("id", "relative") or gist(new.text) == gist(old.text):
        return 0
    if new.shape != "number":
        return 1 if new.shape in MEASURES or said.topic else 2
    units = said.unit_of(new), earlier.unit_of(old)
    return 1 if None in units else 2 if units[0] == units[1] else 0
