"""DELETE: a memory goes from every read and from the log, and so does what rests on it alone."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from mnemolog.memory.commands.command import MemoryCommand
from mnemolog.memory.lineage import cuts
from mnemolog.memory.lineage.removal import Removal
from mnemolog.memory.lineage.sources import is_fact, is_turn
from mnemolog.memory.state import Decision, State
from mnemolog.memory.talk.facts import without
from mnemolog.memory.upkeep.derived import audience
from mnemolog.perception.rules.entities import MENTIONED, STATUS
from mnemolog.perception.rules.parts import wording_of
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import FINDING, Record, Triple

# An assistant's turn within this many memories of the same session counts as a reply.
_REPLY_REACH = 12


class DeleteMemory(MemoryCommand):
    op = "delete"
    follows_origins = True

    def add_reads(self, reads: ReadSet) -> None:
        add_deletion_reads(reads, self.memory_id)

    def apply(self, record: Record, state: State, context: EventContext) -> Decision:
        return delete_memory(record, state, context.policy, context.now, undo=True)


def add_deletion_reads(reads: ReadSet, id: str) -> None:
    for ids in (reads.ids, reads.descendants_of, reads.effects_of, reads.echoes_of):
        ids.add(id)


def delete_memory(record: Record, state: State, policy: Policy, now: datetime, *, undo: bool) -> Decision:
    """With `undo`, what the deleted words had replaced comes back."""
    removal = Removal(state, policy, now, undo=undo)
    removal.delete(record)
    if is_turn(record):
        turns = [record, *_later_parts(record, state)]
        for part in turns[1:]:
            removal.delete(part)
        derived = [one for turn in turns for one in state.derived_from(turn.id)]
    else:
        # Recall shows a fact and its turn as one, so the turn's words would take the fact's place.
        derived = [record, *_same_findings(record, state)]
        for same in derived[1:]:
            removal.delete(same)
        turns = [turn for one in derived for turn in _cut_from_turns(one, state, removal)]
    _cut_echoes(turns, derived, state, removal)
    return removal.decision(record.id, "delete")


def _later_parts(turn: Record, state: State) -> list[Record]:
    """The id of a long text's first part stands for all of it. A part that was also said elsewhere stays."""
    firsts = {one.id: history[0].record for one in state.records() if (history := state.history(one.id))}
    event = firsts.get(turn.id, turn).event_id
    parts = [one for one in state.records() if is_turn(one) and firsts.get(one.id, one).event_id == event]
    events = {id for change in state.history(turn.id) for id in change.record.sources}
    own = [part for part in parts[1:] if part.rule == "patch" or events.issuperset(part.sources)]
    return own if parts[0].id == turn.id else []


def _same_findings(record: Record, state: State) -> list[Record]:
    """The profile shows these as one entry with it, so they would take its place."""

    def entry(one: Record) -> tuple[object, ...]:
        return one.intent, audience(one), one.speaker, one.about, wording_of(one.text)

    others = (one for one in state.records() if one.intent == FINDING and one.id != record.id)
    return [one for one in others if entry(one) == entry(record) and state.history(one.id)]


def _cut_from_turns(record: Record, state: State, removal: Removal) -> Iterator[Record]:
    """Takes every value of a fact, or a finding's quotation, out of the turns that said it. Gives those."""
    done: set[tuple[str, str]] = set()
    # A finding's earlier versions quoted other sentences, which may be other findings by now.
    for past in [record] if record.intent == FINDING else [one.record for one in state.history(record.id)]:
        retracting = past.links if past.true_until is not None and past.fact else ()
        for id in (*past.origins, *retracting):
            turn, fact = state.by_id(id), past.fact
            if turn is None or turn.key is not None or (id, past.text) in done:
                continue
            done.add((id, past.text))
            if past.intent == FINDING:
                removal.cut(turn, partial(cuts.without_quotation, quotation=past.text))
            elif fact is None or not is_fact(past) or past.inferred:
                continue
            elif not removal.cut(turn, partial(cuts.without_fact, fact=fact)) and id not in retracting:
                removal.cut(turn, partial(_without_paraphrase, fact=fact))
            yield turn


def _without_paraphrase(turn: Record, fact: Triple) -> str:
    """The turn put the value in other words. Where those cannot be found, the whole turn goes."""
    return without(turn, fact) or ""


def _cut_echoes(turns: Sequence[Record], derived: Sequence[Record], state: State, removal: Removal) -> None:
    """An assistant's repetition of the removed words goes with them, unless someone else said them too."""
    loaded = [one for one in state.records() if is_turn(one) and state.history(one.id)]
    for turn in {turn.id: turn for turn in turns if turn.role != "assistant"}.values():
        near = [one for one in loaded if one.scope == turn.scope and removal.current(one.id)]
        later = [one for one in near if one.role == "assistant" and one.number > turn.number]
        if not later:
            continue
        said, left = removal.removed_text(turn.id)
        statements = [] if cuts.DELETED in left else cuts.statements_in(said)
        statements += _values(derived, turn, state)
        others = [left, *(removal.removed_text(one.id)[1] for one in near if one.role != "assistant")]
        statements = cuts.said_nowhere_in(statements, others)
        for reply in later if statements else ():
            is_reply = reply.session_id == turn.session_id and reply.number <= turn.number + _REPLY_REACH
            removal.cut(reply, partial(cuts.without_echoes, statements=statements, is_reply=is_reply))


def _values(derived: Sequence[Record], turn: Record, state: State) -> list[str]:
    """Of the personal facts that the turn gave. To name an order again, or a small number, is no echo."""
    versions = (change.record for record in derived for change in state.history(record.id))
    facts = {one.fact for one in versions if one.fact and is_fact(one) and turn.id in one.origins}
    personal = (fact.object for fact in facts if fact.predicate not in (STATUS, MENTIONED))
    return sorted(value for value in personal if len(value.encode()) > 2)
