"""Finds facts to merge or to flag as contradictions, and recurring episodes to propose as facts."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

import numpy as np

from mnemolog.language import sameness
from mnemolog.language.terms import terms
from mnemolog.memory.commands.consolidate import (
    FlagContradiction,
    Merge,
    ProposePattern,
    conflict_between,
    merge_order,
)
from mnemolog.memory.upkeep import derived
from mnemolog.memory.upkeep.derived import digest_of
from mnemolog.schemas.record import Record
from mnemolog.sinks.postgres.subjects import SubjectRow
from mnemolog.sinks.postgres.upkeep import Embedded
from mnemolog.sinks.postgres.upkeep_plans import Plan
from mnemolog.stream_processors.upkeep.run import Steps, UpkeepRun

LATEST_FACTS = 5_000
_NEIGHBOURS = 8
_FACTS_A_STEP = 16

LATEST_EPISODES = 2_000
MOST_EPISODES = 32  # that a proposal names
MOST_PROPOSALS = 3  # from one survey, so that an import does not bury the review queue
# Near vectors also join mere pleasantries, so the episodes must share this much of the shorter one's words.
_SHARED_TERMS, _SHARED_SHARE = 2, 0.5


def compare_facts(run: UpkeepRun, head: SubjectRow, plan: Plan) -> Steps:
    """Waits while a fact has no vector yet: storing that vector brings the next round."""
    policy, space, after = run.policy.consolidation, run.stores.spaces.active(), plan.facts_seq
    if space is None:
        return
    if not (policy.merge or policy.contradictions):
        plan.facts_seq = head.memory_seq
        return
    # While a backlog is being embedded, its facts are left to be compared all at once.
    if (new := run.memories.new_facts(space, after)).any_unembedded:
        return
    if new.any_embedded:
        merged, flagged = set[str](), set[str]()
        for pairs in _near_pairs(
            run.memories.embedded(space, "semantic", LATEST_FACTS, after), policy.similarity
        ):
            records = {
                record.id: record for record in run.memories.by_ids(id for pair in pairs for id in pair)
            }
            for one, other in pairs:
                if one in records and other in records and merged.isdisjoint((one, other)):
                    yield from _compare(run, records[one], records[other], merged, flagged)
            yield
    plan.facts_seq = head.memory_seq


def _near_pairs(facts: Embedded, least: float) -> Iterator[list[tuple[str, str]]]:
    """Each new fact with its nearest among the older and the unchanged ones, a few facts at a time."""
    new, places = np.flatnonzero(facts.is_new), np.arange(len(facts.ids))
    for start in range(0, len(new), _FACTS_A_STEP):
        pairs = []
        some = new[start : start + _FACTS_A_STEP]
        for place, cosines in zip(some.tolist(), facts.vectors[some] @ facts.vectors.T, strict=True):
            near = np.flatnonzero((cosines >= least) & ((places < place) | ~facts.is_new))
            nearest = near[np.argsort(-cosines[near], kind="stable")[:_NEIGHBOURS]]
            pairs += [(facts.ids[other], facts.ids[place]) for other in nearest.tolist()]
        yield pairs


def _compare(run: UpkeepRun, one: Record, other: Record, merged: set[str], flagged: set[str]) -> Steps:
    """`other` is the new fact. It gets one notice at most, so that no series floods the review queue."""
    policy, pair = run.policy.consolidation, (one.id, other.id)
    if policy.merge and (order := merge_order(one, other)):
        yield from run.send("merged", Merge(pair=pair), 1)
        merged.add(order[1].id)
    elif policy.contradictions and other.id not in flagged and conflict_between(one, other):
        flagged.add(other.id)
        # By its id, a notice that a review has rejected is never raised again.
        id = "contradiction/" + digest_of(sorted((each.id, each.version) for each in (one, other)))
        yield from run.send("flagged", FlagContradiction(id=id, pair=pair))


def propose_patterns(run: UpkeepRun, records: Sequence[Record]) -> Steps:
    space, policy, zone = run.stores.spaces.active(), run.policy.consolidation, run.zone
    # Turns that already gave a fact are skipped.
    known = {id for record in records if record.fact for id in record.origins}
    episodes = {record.id: record for record in records if _is_episode(record) and record.id not in known}
    if space is None or not episodes:
        return
    taken = {
        id for each in run.memories.derived([derived.PATTERN], ["active", "pending"]) for id in each.origins
    }
    embedded = run.memories.embedded(space, "episodic", LATEST_EPISODES)
    places = [place for place, id in enumerate(embedded.ids) if id in episodes]
    found, vectors = [episodes[embedded.ids[place]] for place in places], embedded.vectors[places]
    free, proposed = np.ones(len(found), bool), 0
    for place, first in enumerate(found):
        if place % 50 == 0:
            yield
        if not free[place]:
            continue
        near = np.flatnonzero(vectors[place:] @ vectors[place] >= policy.similarity) + place
        members = [at for at in near.tolist() if free[at] and (at == place or _recurs(first, found[at]))]
        cluster = [found[at] for at in members]
        if _days_of(cluster, zone) < policy.repeats:
            continue
        free[members] = False
        if not taken.isdisjoint(each.id for each in cluster):
            continue
        typical = cluster[int(np.argmax(vectors[members] @ vectors[members].sum(axis=0)))]
        ids = tuple(dict.fromkeys(each.id for each in (typical, *cluster)))[:MOST_EPISODES]
        # By its id, a proposal that a review has rejected is not made again as the episode goes on.
        if (yield from run.send("proposed", ProposePattern(id=f"pattern/{first.id}", episodes=ids))):
            proposed += 1
        if proposed == MOST_PROPOSALS:
            return


def _is_episode(record: Record) -> bool:
    return (
        record.kind == "episodic"
        and record.key is None
        and not record.origins
        and record.source != "inference"
        and len(record.text) <= sameness.MAX_CHARS
        and sameness.is_asserted(record.text)
        and not sameness.addresses_listener(record.text)
    )


def _recurs(first: Record, other: Record) -> bool:
    if (derived.audience(first), first.speaker) != (derived.audience(other), other.speaker):
        return False
    one, two = set(terms(first.text)), set(terms(other.text))
    enough = max(_SHARED_TERMS, _SHARED_SHARE * min(len(one), len(two)))
    return len(one & two) >= enough and sameness.is_negated(first.text) == sameness.is_negated(other.text)


def _days_of(cluster: Sequence[Record], zone: tzinfo) -> int:
    """On how many days it happened. A turn that was repeated word for word knows only its first and last."""
    days = {
        moment.astimezone(zone).date()
        for each in cluster
        for moment in (each.time, each.confirmed_at)
        if moment
    }
    repeats = (
        min(len(each.sources), ((each.confirmed_at or each.time) - each.time).days + 1) for each in cluster
    )
    return max(len(days), *repeats)
