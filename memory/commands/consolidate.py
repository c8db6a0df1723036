"""Merges facts that say the same, and puts contradictions and patterns up for review."""

from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from mnemolog.language import sameness
from mnemolog.memory.commands.command import Command
from mnemolog.memory.draft import true_since, with_support
from mnemolog.memory.lifetimes import lifetime_of
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep import derived
from mnemolog.memory.upkeep.derived import SOURCES_GONE, audience, derive, live_sources
from mnemolog.memory.upkeep.quotes import quote
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event import RULE_KEY_PREFIX
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST
from mnemolog.schemas.hold import Hold
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import FINDING, Change, Record

_CONFLICTS = {"negation": "one denies the other", "number": "a number differs", "value": "the value differs"}
PATTERN_CONFIDENCE = 0.6


class PairCommand(Command):
    pair: tuple[HexId, HexId]

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update(self.pair)


class Merge(PairCommand):
    """The kept memory gains the other's sources. The other is superseded, and goes when the kept one does."""

    op = "merge"

    def decide(self, state: State, context: EventContext) -> Decision:
        now = context.now
        pair = live_sources(state, self.pair, now)
        if pair is None or (order := merge_order(*pair)) is None:
            return SOURCES_GONE
        kept, merged = order
        longest = max(order, key=lambda each: (each.expires_at is None, each.expires_at or now))
        kept = replace(
            kept,
            sources=with_support(kept.sources, merged.sources),
            # A turn must stay free of origins, or it would no longer count as one.
            origins=with_support(kept.origins, merged.origins) if kept.origins else (),
            importance=max(kept.full_importance, merged.full_importance),
            faded=None,
            confidence=max(kept.confidence, merged.confidence),
            urgency=max(kept.urgency, merged.urgency),
            reinforcements=kept.reinforcements + merged.reinforcements + 1,
            reinforced_at=now,
            confirmed_at=max(each.confirmed_at or each.time for each in order),
            updated_at=now,
            **lifetime_of(longest),
        )
        merged = replace(
            merged,
            status="superseded",
            true_until=true_since(merged),
            origins=(kept.id, *merged.origins),
            links=(kept.id,),
            mark=("merged", now),
            updated_at=now,
        )
        changes = (Change("reinforced", kept), Change("superseded", merged))
        return Decision("applied", changes, kept, "consolidation.merged")


class FlagContradiction(PairCommand):
    """Both stay active. Approving the notice supersedes the earlier one; rejecting it keeps both."""

    op = "flag_contradiction"

    def decide(self, state: State, context: EventContext) -> Decision:
        pair = live_sources(state, self.pair, context.now)
        if pair is None or (conflict := conflict_between(*pair)) is None:
            return SOURCES_GONE
        earlier, later = sorted(pair, key=lambda each: (each.confirmed_at or each.time, each.number))
        rule = "consolidation.contradiction"
        reason = f"two facts conflict: {_CONFLICTS[conflict]}; approving supersedes the earlier"
        notice = derive(
            (earlier, later),
            state,
            context,
            self.id,
            "semantic",
            status="pending",
            text=f"Earlier: {quote(earlier).text}\nLater: {quote(later).text}",
            links=(earlier.id, later.id),
            rule=rule,
            repeat_key=derived.NOTICE,
            hold=Hold(rule=rule, reason=reason, against=(earlier.id,), notice=True),
        )
        return Decision("pending", (Change("created", notice),), notice, rule, reason)


class ProposePattern(Command):
    """A fact from an episode that keeps recurring, in the words of the first of `episodes`."""

    op = "propose_pattern"

    episodes: Annotated[tuple[HexId, ...], Field(min_length=1, max_length=32)]

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update(self.episodes)

    def decide(self, state: State, context: EventContext) -> Decision:
        episodes = live_sources(state, self.episodes, context.now)
        if episodes is None:
            return SOURCES_GONE
        rule, reason, typical = "consolidation.pattern", "an episode keeps recurring", episodes[0]
        proposal = derive(
            episodes,
            state,
            context,
            self.id,
            "semantic",
            status="pending",
            text=_recurring(typical, sum(len(each.sources) for each in episodes)),
            entities=typical.entities,
            links=self.episodes,
            confidence=PATTERN_CONFIDENCE,
            importance=0.7,
            topic="traits",  # once approved, it is an entry of the profile
            rule=rule,
            repeat_key=derived.PATTERN,
            hold=Hold(rule=rule, reason=reason),
        )
        return Decision("pending", (Change("created", proposal),), proposal, rule, reason)


def _recurring(episode: Record, times: int) -> str:
    said = quote(episode).text
    chinese = any("\u4e00" <= character <= "\u9fff" for character in episode.text)
    return f"经常如此（{times}次）：{said}" if chinese else f"Happens regularly ({times} times): {said}"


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
    """Two active facts of one audience, about one person, neither derived from the other."""
    if (
        one.id == other.id
        or audience(one) != audience(other)
        or not (_is_mergeable(one) and _is_mergeable(other))
    ):
        return False
    # A correction that left the earlier fact standing is still for a reviewer to settle.
    if any(
        a.id in b.origins or (a.id in b.links and a.id not in b.corrects)
        for a, b in ((one, other), (other, one))
    ):
        return False
    if one.fact and other.fact:
        return one.fact.subject.casefold() == other.fact.subject.casefold()
    # Turns are compared with turns, and the rules' facts with other facts.
    if any(each.fact and not each.inferred for each in (one, other)):
        return False
    return (one.speaker, one.role or "user") == (other.speaker, other.role or "user")


def _is_mergeable(record: Record) -> bool:
    """A caller's key names a fact of its own, whatever its words."""
    return (
        record.status == "active"
        and record.kind == "semantic"
        and record.readings is None
        and record.intent != FINDING
        and (record.key is None or (record.key.startswith(RULE_KEY_PREFIX) and record.fact is not None))
    )
