"""What may be done about two memories whose vectors are near."""

from mnemolog.language import sameness
from mnemolog.memory.upkeep.derived import audience
from mnemolog.schemas.event import RULE_KEY_PREFIX
from mnemolog.schemas.fields import TRUST
from mnemolog.schemas.record import Record


def merge_order(one: Record, other: Record) -> tuple[Record, Record] | None:
    """The one to keep and the one to merge into it, if they say the same."""
    same_setting = all(
        getattr(one, name) == getattr(other, name) for name in ("metadata", "valid_until", "time_anchor")
    )
    if not (same_setting and _comparable(one, other) and sameness.says_the_same(one.text, other.text)):
        return None
    kept, merged = sorted((one, other), key=lambda each: (-TRUST[each.source], each.key is None, each.number))
    return kept, merged


def conflict_between(one: Record, other: Record) -> sameness.Conflict | None:
    if one.time_anchor != other.time_anchor or not _comparable(one, other):
        return None
    ids = [id for id in (*one.entities, *other.entities) if not id.isdigit()]
    return sameness.conflict(one.text, other.text, ids)


def _comparable(one: Record, other: Record) -> bool:
    """Two active facts of one audience, about one person, of which neither was drawn from the other."""
    if one.id == other.id or audience(one) != audience(other) or not (_is_loose(one) and _is_loose(other)):
        return False
    if one.id in (*other.origins, *other.links) or other.id in (*one.origins, *one.links):
        return False
    if one.fact and other.fact:
        return one.fact.subject.casefold() == other.fact.subject.casefold()
    # A turn is weighed against turns: what the rules drew from it is weighed against other facts.
    if any(each.fact and not each.inferred for each in (one, other)):
        return False
    return (one.speaker, one.role or "user") == (other.speaker, other.role or "user")


def _is_loose(record: Record) -> bool:
    """A caller's key names a fact of its own, whatever its words."""
    return (
        record.status == "active"
        and record.kind == "semantic"
        and record.readings is None
        and (record.key is None or (record.key.startswith(RULE_KEY_PREFIX) and record.fact is not None))
    )
