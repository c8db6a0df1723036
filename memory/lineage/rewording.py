"""What follows when a patch gives a turn or a fact other words. Unlike a deletion, it keeps the history."""

from collections.abc import Sequence

from msgspec.structs import replace

from mnemolog.language.sameness import is_negated, mentions
from mnemolog.memory.draft import Draft, true_since
from mnemolog.memory.lineage import sources
from mnemolog.memory.lineage.removal import Removal, Result
from mnemolog.memory.state import State
from mnemolog.memory.talk import facts
from mnemolog.memory.talk.facts import retire
from mnemolog.memory.talk.revise import REVISED
from mnemolog.perception.perceive import perceive
from mnemolog.perception.perceived import SOMEONE, Claim, Perceived
from mnemolog.perception.rules.values import gist
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.record import FINDING, Change, Record


def perceive_again(record: Record, context: EventContext) -> Perceived:
    """The record's text, as if its speaker had said it at its time."""
    copied = ("text", "role", "speaker", "session_id", "time", "metadata", "visibility", "ttl", "valid_until")
    fields = {name: getattr(record, name) for name in copied}
    event = Event.model_construct(
        id=record.event_id, user_id=context.user_id, shared_with=list(record.shared_with) or None, **fields
    )
    perceived = perceive(event, context)
    perceived.scope, perceived.source = record.scope, record.source
    return perceived


def claims_in(perceived: Perceived) -> list[Claim]:
    """Those that need no earlier turn."""
    return [claim for part in perceived.parts for claim in part.claims if SOMEONE not in claim.key]


def reword_turn(
    state: State, old: Record, new: Record, context: EventContext, finding: Record | None = None
) -> list[Change]:
    """The new words give their facts, and what only the old words gave or replaced is undone.

    `finding` is the next version of the finding through which the turn was patched.
    """
    perceived = perceive_again(new, context)
    draft, claims = Draft(state, perceived, context), claims_in(perceived)
    first = perceived.parts[0] if perceived.parts else None
    new = replace(
        new,
        topic=first.topic if first and not new.pasted else None,
        corrects=(),
        follows=(),
        links=tuple(id for id in new.links if id not in new.corrects),
    )
    for record in filter(None, (finding, new)):
        draft.change("updated", record)
    _retire_turns(draft, old)  # those behind a revised turn
    for part in perceived.parts if new.status == "active" and not new.pasted else ():
        for claim in part.claims:
            if claim in claims and (effect := facts.weigh(draft, claim, corrects=True)):
                facts.write(draft, effect, part, new)
    draft.mark_corrected(new)
    old_keys = {claim.key for claim in claims_in(perceive_again(old, context))}
    withdrawal = _Withdrawal(state, context, old, new, claims, old_keys, draft.changes)
    return [*draft.changes, *withdrawal.decision(None, "").changes]


def rekeyed(old: Record, new: Record, context: EventContext) -> Record:
    """A fact of the rules under the key that its new words have, so that later talk finds it by those."""
    if old.fact is None or old.key is None:
        return new
    before, found, after = old.text.rpartition(old.fact.object) if old.fact.object else ("", "", "")
    if new.fact is None and found and new.text.startswith(before) and new.text.endswith(after):
        value = new.text[len(before) : len(new.text) - len(after)]
        new = replace(new, fact=replace(old.fact, object=value), value=value) if value else new
    claims = [] if new.fact else [one for one in claims_in(perceive_again(new, context)) if not one.retracts]
    if len(claims) == 1:
        [claim] = claims
        return replace(new, key=claim.key, fact=claim.fact, value=claim.value, questions=claim.questions)
    slot, _, last = old.key.rpartition("/")
    if last != gist(old.fact.object):
        return new  # the key names a slot, such as the home, and no value
    questions = tuple(one for one in old.questions if old.fact.object not in one)
    return replace(new, key=f"{slot}/{gist(new.fact.object) if new.fact else new.id}", questions=questions)


def reword_fact(state: State, old: Record, new: Record, context: EventContext) -> list[Change]:
    """The turns that stated the old value are retired, and whatever had the new key gives it up."""
    draft, now = Draft(state, perceive_again(new, context), context), context.now
    if new.key is not None and (other := state.by_key(new.scope, new.key)) and other.id != new.id:
        ended = other.true_until or max(now, true_since(other))
        draft.change("superseded", other, key=None, status="superseded", true_until=ended)
        if new.value != other.value:
            _retire_turns(draft, other)
    draft.change("updated", new)
    _retire_turns(draft, old)
    draft.mark_corrected(new)
    return draft.changes


def _retire_turns(draft: Draft, fact: Record) -> None:
    for id in fact.origins:
        if fact.fact and (turn := draft.by_id(id)) and turn.key is None and turn.status == "active":
            retire(draft, turn, fact.fact, draft.now)


class _Withdrawal(Removal):
    """The removal of a turn's old words, in which nothing is deleted or redacted."""

    def __init__(
        self,
        state: State,
        context: EventContext,
        old: Record,
        new: Record,
        claims: Sequence[Claim],
        old_keys: set[str],
        decided: Sequence[Change],
    ) -> None:
        super().__init__(state, context.policy, context.now, undo=True)
        self._old, self._new, self._claims, self._old_keys = old, new, claims, old_keys
        for change in decided:
            if change.action != "backfilled":
                self._results[change.record.id] = Result(change.record)
                self._targets.add(change.record.id)
        self._due |= self._dependents[new.id]

    def _no_longer_gives(self, id: str, record: Record) -> bool:
        if id != self._new.id:
            return self._is_deleted(id) or (id in self._results and self._is_withdrawn_revision(id))
        text, fact = self._new.text, record.fact
        if record.intent == FINDING:
            return record.text not in text
        if fact is None:
            return False  # upkeep looks at summaries and overviews again
        if fact.predicate == REVISED:
            return record.origins[0] == id and not mentions(text, fact.object)
        if any(
            c.key == record.key and not c.retracts and gist(c.value) == gist(record.value)
            for c in self._claims
        ):
            return False
        # A fact that needed earlier turns, or a model, stays while its value is said the same way.
        is_said = mentions(text, fact.object) and is_negated(text) == is_negated(self._old.text)
        return record.key in self._old_keys or not is_said

    def _is_withdrawn_revision(self, id: str) -> bool:
        record = self._results[id].record
        return record is not None and record.fact is not None and record.fact.predicate == REVISED

    def _lost_words(self, history: Sequence[Change]) -> set[str]:
        return set()

    def _is_undone(self, ending: Change, record: Record) -> bool:
        if record.key in self._old_keys and record.links == (self._new.id,):
            return not any(claim.key == record.key and claim.retracts for claim in self._claims)
        return super()._is_undone(ending, record)

    def _result_of(self, record: Record) -> Result | None:
        result = super()._result_of(record)
        if result is None or result.record == record:
            return None
        if result.record is None or (result.record.status != "active" and not result.restores):
            if record.status != "active":
                return None
            if record.key is None and not sources.is_fact(record):
                self._undo_events_of(self._new)
            ends = max(self._now, true_since(record))
            ended = replace(record, status="superseded", true_until=ends, updated_at=self._now)
            return Result(ended, [Change("superseded", ended)])
        kept = replace(result.record, version=record.version + result.restores)
        if result.restores:
            kept = replace(kept, undone=(record.version, record.version))
        action = result.changes[-1].action
        return Result(kept, [Change(action, kept)], restores=result.restores)
