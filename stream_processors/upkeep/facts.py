"""Compares each newly embedded fact with the user's others: to merge them, or to flag a contradiction."""

from collections.abc import Iterator

import numpy as np

from mnemolog.memory.commands.consolidate import FlagContradiction, Merge
from mnemolog.memory.upkeep.derived import digest_of
from mnemolog.memory.upkeep.similarity import conflict_between, merge_order
from mnemolog.schemas.record import Record
from mnemolog.sinks.postgres.subjects import SubjectRow
from mnemolog.sinks.postgres.upkeep import Embedded
from mnemolog.sinks.postgres.upkeep_plans import Plan
from mnemolog.stream_processors.upkeep.visit import Steps, Visit

LATEST_FACTS = 5_000
_NEIGHBOURS = 8
_FACTS_A_STEP = 16


def compare_facts(visit: Visit, head: SubjectRow, plan: Plan) -> Steps:
    """Waits while a fact has no vector yet: storing that vector brings the next round."""
    policy, space, after = visit.policy.consolidation, visit.stores.spaces.active(), plan.facts_seq
    if space is None:
        return
    if not (policy.merge or policy.contradictions):
        plan.facts_seq = head.memory_seq
        return
    # While a backlog is being embedded, its facts are left to be compared all at once.
    if visit.holdings.has_unembedded_facts(space, after):
        return
    if visit.holdings.has_new_facts(space, after):
        merged: set[str] = set()
        for pairs in _near_pairs(
            visit.holdings.embedded(space, "semantic", LATEST_FACTS, after), policy.similarity
        ):
            records = {
                record.id: record for record in visit.holdings.by_ids(id for pair in pairs for id in pair)
            }
            for one, other in pairs:
                if one in records and other in records and merged.isdisjoint((one, other)):
                    yield from _weigh(visit, records[one], records[other], merged)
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


def _weigh(visit: Visit, one: Record, other: Record, merged: set[str]) -> Steps:
    policy, pair = visit.policy.consolidation, (one.id, other.id)
    if policy.merge and (order := merge_order(one, other)):
        yield from visit.send("merged", Merge(pair=pair), 1)
        merged.add(order[1].id)
    elif policy.contradictions and conflict_between(one, other):
        # By its id, a notice that a review has rejected is never raised again.
        id = "contradiction/" + digest_of(sorted((each.id, each.version) for each in (one, other)))
        yield from visit.send("flagged", FlagContradiction(id=id, pair=pair))
