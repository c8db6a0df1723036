"""What the chat model derived from a conversation session. Replay needs no model: the words are in here."""

from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import Field

from mnemolog.language.sameness import clauses, is_negated, mentions
from mnemolog.memory.commands.command import Command
from mnemolog.memory.draft import FACT_IMPORTANCE, with_support
from mnemolog.memory.lifetimes import renewed, with_longer_life
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep import derived
from mnemolog.memory.upkeep.derived import NOTHING_NEW, SOURCES_GONE, derive, next_version
from mnemolog.perception.guard.verdicts import concern_in, concern_with_key
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST, Id, Share
from mnemolog.schemas.hold import Hold
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import SUMMARY, Change, Record, Triple

# Why a model's fact waits for review.
DOUBTS = {
    "distil.ungrounded": "the model named something that is not in the conversation",
    "distil.unsaid": "it does not rest on the user's own words",
    "distil.unsure": "the model's confidence is low",
    "distil.contradicts": "it contradicts a fact from a more trusted source",
}
SUMMARY_IMPORTANCE = 0.4
CONFIRMED_CONFIDENCE = 0.95


class Distilled(Command):
    # Each source's id, with the version that the model read.
    sources: Annotated[dict[HexId, int], Field(min_length=1)]
    session_id: str
    key: str
    text: str
    doubt: str | None = None  # a rule of DOUBTS

    @property
    def session(self) -> str:
        return self.session_id

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update(self.sources)
        reads.keys.add(self.key)

    def turns(self, state: State, context: EventContext) -> list[Record] | None:
        turns = derived.live_sources(state, self.sources, context.now)
        return turns if turns and all(turn.version == self.sources[turn.id] for turn in turns) else None

    def store(
        self, record: Record, current: Record | None, doubt: str | None, state: State, context: EventContext
    ) -> Decision:
        guard = context.policy.guard
        concern = concern_in(record.text, "inference", guard)
        if concern is None and record.fact is not None:
            concern = concern_with_key(self.key, record.value, "inference", guard)
        if concern is None and doubt is None:
            change = next_version(current, record)
            return Decision("applied", (change,), change.record, record.rule)
        rule, reason = (concern.rule, concern.reason) if concern else (str(doubt), DOUBTS[str(doubt)])
        if concern and doubt:
            # Under neither name alone, so that only a review clears it: not a second check, nor the user.
            rule, reason = f"{doubt}+{rule}", f"{DOUBTS[doubt]}, and {reason}"
        status = concern.status if concern else "pending"
        hold = Hold(rule=rule, reason=reason, key=self.key, against=_replaced(current, state))
        held = replace(record, status=status, key=None, hold=hold)
        return Decision(status, (Change("created", held),), held, rule, reason)


class StoreFact(Distilled):
    op = "distilled_fact"

    fact: tuple[str, str, str]
    confidence: Share
    entities: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()

    def decide(self, state: State, context: EventContext) -> Decision:
        turns, now = self.turns(state, context), context.now
        if turns is None:
            return SOURCES_GONE
        fields: dict[str, Any] = {
            "key": self.key,
            "text": self.text,
            "fact": Triple(*self.fact),
            "value": self.fact[2],
            "confidence": self.confidence,
            "importance": FACT_IMPORTANCE,
            "entities": self.entities,
            "questions": self.questions,
            "time_anchor": turns[0].time_anchor if len(turns) == 1 else None,
            "speaker": turns[0].speaker,
        }
        record = derive(turns, state, context, self.id, "semantic", **fields)
        record = replace(record, rule="distil.fact", repeat_key=derived.DISTILLED)
        current, doubt = state.by_key(record.scope, self.key), self.doubt
        if current is None:
            return self.store(record, None, doubt, state, context)
        live = current.status_at(now) == "active"
        if live and _agree(current, record):
            if doubt or current.repeat_key != derived.DISTILLED or {*record.origins} <= {*current.origins}:
                return NOTHING_NEW
            return _reinforced(current, record, context, "distil.repeated")
        if record.time < max(current.confirmed_at or current.time, current.true_until or current.time):
            return Decision("rejected", rule="distil.late", reason="a later word on this fact is known")
        if live and not {*record.origins}.isdisjoint(current.origins) and not current.inferred:
            return NOTHING_NEW  # the rules have read the same turn
        if live and TRUST[current.source] > TRUST[record.source]:
            doubt = doubt or "distil.contradicts"
        return self.store(record, current, doubt, state, context)


class StoreSummary(Distilled):
    op = "distilled_summary"

    def decide(self, state: State, context: EventContext) -> Decision:
        turns = self.turns(state, context)
        if turns is None:
            return SOURCES_GONE
        fields = {"key": self.key, "text": self.text, "intent": SUMMARY, "repeat_key": SUMMARY}
        record = derive(turns, state, context, self.id, "episodic", rule="distil.summary", **fields)
        record = replace(record, importance=SUMMARY_IMPORTANCE, confidence=0.7)
        return self.store(record, state.by_key(record.scope, self.key), self.doubt, state, context)


class ConfirmFact(Command):
    """The user has said what the model had only guessed."""

    op = "confirm_fact"

    memory_id: HexId
    turn_id: HexId
    key: str

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update((self.memory_id, self.turn_id))
        reads.keys.add(self.key)
        reads.history_of.add(self.memory_id)

    def decide(self, state: State, context: EventContext) -> Decision:
        now, rule = context.now, "distil.confirmed"
        held, turn = state.by_id(self.memory_id), state.by_id(self.turn_id)
        if held is None or turn is None or not may_confirm(held, turn) or turn.status_at(now) != "active":
            return SOURCES_GONE
        # It now rests on the user's turn alone, and lives and goes with that.
        record = replace(
            renewed(held, context.policy, now),
            status="active",
            hold=None,
            key=self.key,
            rule=rule,
            source=turn.source,
            confidence=max(held.confidence, CONFIRMED_CONFIDENCE),
            origins=(turn.id,),
            sources=(turn.event_id,),
            agent_id=turn.agent_id,
            session_id=turn.session_id,
            metadata=turn.metadata,
            metadata_in=turn.metadata_in,
            time=turn.time,
            updated_at=now,
        )
        current = state.by_key(record.scope, self.key)
        if current is None:
            return Decision("applied", (Change("amended", record),), record, rule)
        # The key has a memory already, which takes the guess's place.
        gone = derived.dropped([held], state, now, rule)
        changes, kept = gone.changes, current
        if not (current.status_at(now) == "active" and _agree(current, record)):
            if TRUST[current.source] > TRUST[turn.source] or turn.time < current.time:
                return Decision("rejected", rule=rule, reason="a later or more trusted value is known")
            change = next_version(current, record)
            changes, kept = (*changes, change), change.record
        return Decision("applied", changes, kept, rule, redacts=gone.redacts)


def may_confirm(held: Record, turn: Record) -> bool:
    """What the guard holds waits for a review, whoever says it."""
    return (
        held.status == "pending"
        and held.hold is not None
        and held.hold.rule in DOUBTS
        and held.fact is not None
        and turn.source in ("user", "verified")
        and not turn.inferred
        and turn.id not in held.origins
        and turn.speaker == held.speaker
        and derived.audience(turn) == derived.audience(held)
    )


def _replaced(current: Record | None, state: State) -> tuple[str, ...]:
    """What an approval would outdate: the value under the key, and the turns that say nothing but that."""
    if current is None or current.status != "active":
        return ()
    turns = (state.by_id(id) for id in current.origins if current.fact and not current.inferred)
    value = str(current.value)
    return current.id, *(t.id for t in turns if t and all(mentions(c, value) for c in clauses(t.text)))


def _agree(current: Record, record: Record) -> bool:
    return mentions(f"{current.value} {current.text}", record.value) and (
        is_negated(current.text) == is_negated(record.text)
    )


def _reinforced(current: Record, record: Record, context: EventContext, rule: str) -> Decision:
    again = replace(
        renewed(with_longer_life(current, record), context.policy, context.now),
        sources=with_support(current.sources, record.sources),
        origins=with_support(current.origins, record.origins),
        confidence=max(current.confidence, record.confidence),
        importance=current.full_importance,
        reinforcements=current.reinforcements + 1,
        reinforced_at=context.now,
        confirmed_at=max(current.confirmed_at or current.time, record.time),
        updated_at=context.now,
    )
    return Decision("applied", (Change("reinforced", again),), again, rule)


class EndSession(Command):
    """Changes no memory. Its place in the log tells the distil processor not to wait for more."""

    op = "end_session"

    session_id: Id

    @property
    def session(self) -> str:
        return self.session_id

    def decide(self, state: State, context: EventContext) -> Decision:
        return Decision("applied", rule="session.ended")
