"""Overviews and the digests of folded turns, and keeping all that is derived true to its sources.

A command names memories and quotes none: the words are taken from the state in which it is decided.
"""

from collections.abc import Sequence
from dataclasses import replace as amend
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from pydantic import Field

from mnemolog.language.terms import terms
from mnemolog.memory.commands.command import Command
from mnemolog.memory.draft import true_since
from mnemolog.memory.lifetimes import with_expiry
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep import derived, quotes, staleness
from mnemolog.memory.upkeep.derived import SOURCES_GONE, derive, dropped, live_sources
from mnemolog.memory.upkeep.quotes import Candidate
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import DIGEST, OVERVIEW, Change, Record

DIGEST_LINES = 12


class OverviewCommand(Command):
    key: str
    current_id: HexId | None = None  # of the memory under the key, whose old words are removed

    def add_reads(self, reads: ReadSet) -> None:
        reads.keys.add(self.key)
        if self.current_id is not None:
            reads.history_of.add(self.current_id)


class WriteOverview(OverviewCommand):
    op = "write_overview"

    by: Literal["person", "period", "topic"]
    name: str
    quoted: Annotated[tuple[HexId, ...], Field(min_length=1)]
    details: tuple[HexId, ...]  # the latest of the memories that it stands for
    count: int

    def add_reads(self, reads: ReadSet) -> None:
        super().add_reads(reads)
        reads.ids.update(self.quoted)

    def decide(self, state: State, context: EventContext) -> Decision:
        quoted = live_sources(state, self.quoted, context.now)
        if quoted is None:
            return SOURCES_GONE
        value = {"by": self.by, "name": self.name, "count": self.count, "details": list(self.details)}
        overview = derive(quoted, state, context, self.id, "episodic", **_sort(OVERVIEW, self.key))
        # It vanishes with the first memory that it quotes, and is then made anew.
        ends = min((each.expires_at for each in quoted if each.expires_at), default=None)
        overview = replace(overview, session_id=None, metadata={}, ttl=None, valid_until=ends)
        overview = with_expiry(overview, context.policy)
        overview = quotes.with_lines(overview, value, [quotes.quote(each) for each in quoted])
        return _rewritten(state, state.by_key(overview.scope, self.key), overview, ())


class Fold(OverviewCommand):
    """Turns past the daily budget, all of one day, session and writer. Their digest outlives them."""

    op = "fold"

    day: str
    turns: tuple[HexId, ...]

    def add_reads(self, reads: ReadSet) -> None:
        super().add_reads(reads)
        reads.ids.update(self.turns)

    def decide(self, state: State, context: EventContext) -> Decision:
        now = context.now
        found = (state.by_id(id) for id in self.turns)
        turns = [each for each in found if each and each.status_at(now) == "active" and not each.forgetting]
        if not turns:
            return SOURCES_GONE
        shortened = [with_expiry(replace(turn, mark=("budget", now)), context.policy) for turn in turns]
        digest = derive(shortened, state, context, self.id, "episodic", **_sort(DIGEST, self.key))
        current = state.by_key(digest.scope, self.key)
        earlier = current if current and current.status_at(now) == "active" else None
        lines = staleness.standing_lines(earlier, state.by_id, now) if earlier else []
        lines += map(quotes.quote, turns)
        candidates = [Candidate(frozenset(terms(line.text)), 1.0) for line in lines]
        places = quotes.choose(candidates, DIGEST_LINES, quotes.rarity(candidates)) or [0]
        count = len(turns) + (earlier.value["count"] if earlier else 0)
        value = {"by": "period", "name": self.day, "count": count, "details": []}
        digest = quotes.with_lines(digest, value, [lines[place] for place in places])
        return _rewritten(state, current, digest, [Change("amended", turn) for turn in shortened])


class RefreshDerived(Command):
    """Takes out of a derived memory whatever its sources no longer say."""

    op = "reconsider"

    memory_id: HexId
    withdraw: bool = False  # the overview's group is gone, or the policy keeps none

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.add(self.memory_id)
        reads.history_of.add(self.memory_id)

    def decide(self, state: State, context: EventContext) -> Decision:
        record, now, rule = state.by_id(self.memory_id), context.now, "derived.outdated"
        if record is None or record.status not in ("active", *HELD):
            return Decision("ignored", rule=rule)
        if record.repeat_key in (OVERVIEW, DIGEST):
            lines = [] if self.withdraw else staleness.standing_lines(record, state.by_id, now)
            if not lines:
                return dropped([record], state, now, rule)
            if len(lines) < len(record.value["lines"]):
                shorter = quotes.with_lines(replace(record, updated_at=now), record.value, lines)
                return amend(_rewritten(state, record, shorter, ()), rule=rule)
        elif not staleness.stands(record, state.by_id, now):
            if record.status in HELD:
                return dropped([record], state, now, rule)
            ends = [turn.true_until for id in record.origins if (turn := state.by_id(id)) and turn.true_until]
            until = max(true_since(record), *ends or [now])
            ended = replace(record, status="superseded", true_until=until, updated_at=now)
            return Decision("applied", (Change("superseded", ended),), ended, rule)
        return Decision("ignored", rule=rule)


def _sort(sort: str, key: str) -> dict[str, Any]:
    return {"key": key, "intent": sort, "repeat_key": sort, "rule": f"consolidation.{sort[1:]}"}


def _rewritten(state: State, current: Record | None, record: Record, others: Sequence[Change]) -> Decision:
    """Its earlier versions are redacted, so that no quote outlasts the memory that it came from."""
    change = derived.next_version(current, record)
    redacts = tuple(state.history(current.id)) if current else ()
    return Decision("applied", (*others, change), change.record, record.rule, redacts=redacts)
