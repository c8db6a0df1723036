"""The changes of one event over a state that stays as it is, and how a key takes or loses a value."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from mnemolog.memory.copies import with_few_copies
from mnemolog.memory.lifetimes import renewed, with_expiry, with_longer_life
from mnemolog.memory.state import State
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Language, Perceived
from mnemolog.perception.rules.values import Said
from mnemolog.perception.sentences import plain
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST, EventType, Kind
from mnemolog.schemas.record import FINDING, STATED_FIELDS, Action, Change, Record

MAX_SUPPORTS = 32
# Half of what a batch loads, so that memories which leave a session mid-batch do not shorten the view.
RECENT_IN_VIEW = 20

# Importance and kind.
DEFAULTS: dict[EventType, tuple[float, Kind]] = {
    "message": (0.5, "episodic"),
    "entity_anchor": (0.7, "semantic"),
    "intent_confirmation": (0.9, "semantic"),
    "state_change": (0.7, "semantic"),
    "value_spike": (0.8, "working"),
    "correction": (0.8, "semantic"),
    "cross_turn_reference": (0.6, "episodic"),
    "decision": (0.8, "episodic"),
}
FACT_IMPORTANCE = 0.7


def true_since(record: Record) -> datetime:
    return record.true_from or record.time


def _last_said(record: Record) -> tuple[datetime, int]:
    return record.confirmed_at or record.time, record.number


def with_support(supports: tuple[str, ...], added: tuple[str, ...]) -> tuple[str, ...]:
    """A long list keeps its first entry and its latest ones."""
    merged = tuple(dict.fromkeys(supports + added))
    return merged if len(merged) <= MAX_SUPPORTS else merged[:1] + merged[1 - MAX_SUPPORTS :]


class Draft:
    """Reads see the event's own earlier changes. Every change is stamped with the context's time."""

    def __init__(self, state: State, perceived: Perceived, context: EventContext) -> None:
        self.perceived = perceived
        self.event = perceived.event
        self.context = context
        self.policy = context.policy.perception
        self.now = context.now
        self.changes: list[Change] = []
        self.corrected: list[str] = []  # ids of the turns that stay, although a part of each is outdated
        self._state = state
        self._changed: dict[str, Record] = {}
        self._keys: dict[str, str] = {}
        self._reserved = 0
        self._repeats: dict[str, str] = {}
        self._views: dict[tuple[str, int], list[Record]] = {}  # by name, and the number of changes until then

    def by_id(self, id: str) -> Record | None:
        return self._changed.get(id) or self._state.by_id(id)

    def by_key(self, key: str) -> Record | None:
        if key in self._keys:
            return self._changed[self._keys[key]]
        return self._latest(self._state.by_key(self.perceived.scope, key))

    def by_repeat_key(self, repeat_key: str) -> Record | None:
        if repeat_key in self._repeats:
            return self._changed[self._repeats[repeat_key]]
        return self._latest(self._state.by_repeat_key(self.perceived.scope, repeat_key))

    def recent(self) -> list[Record]:
        """The session's active memories from before this event, in order of time, newest first."""
        if (view := ("recent", len(self.changes))) not in self._views:
            found = self._state.recent(self.perceived.scope, self.event.session_id)[:RECENT_IN_VIEW]
            self._views[view] = self._in_view(found)
        return list(self._views[view])

    def nearby(self) -> list[Record]:
        """`recent`, and after them the subject's latest active memories of other sessions."""
        if (view := ("nearby", len(self.changes))) not in self._views:
            recent = self.recent()
            known = {record.id for record in recent}
            others = [one for one in self._state.latest(self.perceived.scope) if one.id not in known]
            self._views[view] = recent + self._in_view(others)
        return list(self._views[view])

    def _in_view(self, found: list[Record]) -> list[Record]:
        now, time = self.now, self.perceived.time
        records = [self._changed.get(one.id, one) for one in found] if self._changed else found
        records = [
            one
            for one in records
            if one.time <= time and one.status_at(now) == "active" and one.intent != FINDING
        ]
        return sorted(records, key=_last_said, reverse=True)

    def said(self, text: str, language: Language) -> Said:
        """A batch's later events look at the same turns again, and share what was found in them."""
        known = self._state.said
        return known.get((text, language)) or known.setdefault(
            (text, language), Said(plain(text), lexicon(language))
        )

    def is_live(self, record: Record) -> bool:
        return record.status_at(self.now) == "active"

    def compose(self, type: EventType, text: str, *, lasting: bool = False, **fields: Any) -> Record:
        """A record of this event, with no identity yet. `lasting` marks a fact, as against a turn."""
        event, source = self.event, self.perceived.source
        importance, kind = DEFAULTS[type]
        if lasting and type in ("message", "cross_turn_reference", "value_spike"):
            importance, kind = FACT_IMPORTANCE, "semantic"
        elif own := self.policy.types.get(type):
            importance = importance if own.importance is None else own.importance
            kind = own.kind or kind
        inferred = fields.pop("inferred", False) or source == "inference"
        record = Record(
            id="",
            number=0,
            version=1,
            type=type,
            kind=event.kind or kind,
            text=text,
            metadata=event.metadata or {},
            visibility=event.visibility,
            shared_with=tuple(event.shared_with or ()),
            agent_id=self.context.writer.agent,
            session_id=event.session_id,
            role=event.role,
            speaker=event.speaker,
            event_id=event.id,
            sources=(event.id,),
            source=source,
            inferred=inferred,
            confidence=(0.7 if inferred else 1.0) if event.confidence is None else event.confidence,
            importance=importance if event.importance is None else event.importance,
            time=self.perceived.time,
            created_at=self.now,
            updated_at=self.now,
            ttl=event.ttl,
            valid_until=event.valid_until,
            renewed_at=self.now,
            stated=tuple(name for name in STATED_FIELDS if getattr(event, name) is not None),
            **fields,
        )
        return with_expiry(record, self.context.policy)

    def create(self, record: Record) -> Record:
        ordinal, self._reserved = self._reserved, self._reserved + 1
        number = self._state.last_number + ordinal + 1
        return self.change("created", record, id=self.context.memory_id(ordinal), number=number)

    def succeed(self, action: Action, current: Record, successor: Record) -> Record:
        """Add `successor` to the history of `current`, as its next version."""
        identity = {"id": current.id, "number": current.number, "created_at": current.created_at}
        return self.change(action, successor, version=current.version + 1, **identity)

    def reinforce(self, record: Record, by: Record | None = None, **fields: Any) -> Record:
        """Renew a memory. `by` is what this event would have stored, if it says the same again."""
        if by is not None:
            record = with_longer_life(record, by)
            fields |= {
                "confirmed_at": max(by.time, record.confirmed_at or record.time),
                "sources": with_support(record.sources, by.sources),
                "origins": with_support(record.origins, by.origins),
                "importance": max(record.importance, by.importance),
                "confidence": max(record.confidence, by.confidence),
                "urgency": max(record.urgency, by.urgency),
            }
            if TRUST[by.source] > TRUST[record.source]:
                fields |= {"source": by.source, "inferred": by.inferred}
        return self.change(
            "reinforced",
            renewed(record, self.context.policy, self.now),
            reinforcements=record.reinforcements + 1,
            reinforced_at=self.now,
            **fields,
        )

    def mark_corrected(self, by: Record) -> Record:
        """Name, on a record of this event, the turns that were left standing since the last call."""
        ids, self.corrected = tuple(id for id in dict.fromkeys(self.corrected) if id != by.id), []
        if ids:
            place = max(at for at, change in enumerate(self.changes) if change.record.id == by.id)
            action, record = self.changes[place].action, self.changes[place].record
            corrects = with_support(record.corrects, ids)
            self._changed[by.id] = record = replace(
                record, corrects=corrects, links=with_support(record.links, ids)
            )
            self.changes[place] = Change(action, record)
        return self._changed.get(by.id, by)

    def supersede(self, record: Record, at: datetime) -> Record:
        return self.change("superseded", record, status="superseded", true_until=max(at, true_since(record)))

    def change(self, action: Action, record: Record, **fields: Any) -> Record:
        record = replace(record, updated_at=self.now, **fields)
        self.changes.append(Change(action, record))
        if action != "backfilled":
            self._changed[record.id] = record
            if record.key is not None:
                self._keys[record.key] = record.id
            if record.repeat_key is not None and action in ("created", "updated"):
                self._repeats[record.repeat_key] = record.id
        return record

    def stored_changes(self) -> tuple[Change, ...]:
        event = self.event
        return with_few_copies(self.changes, event.id, event.metadata, event.entities or ())

    def _latest(self, record: Record | None) -> Record | None:
        return None if record is None else self._changed.get(record.id, record)


def last_word(record: Record) -> datetime:
    """The time of the latest event that spoke about this memory. Anything older is late."""
    return max(true_since(record), record.true_until or record.time, record.confirmed_at or record.time)


def is_late(draft: Draft, current: Record) -> bool:
    return draft.perceived.time < last_word(current)


def advance(draft: Draft, current: Record, successor: Record) -> Record:
    """Make `successor` the current value, even if it is dated before the one it replaces."""
    if is_late(draft, current):
        successor = replace(successor, true_from=last_word(current))
    return draft.succeed("updated", current, successor)


def backfill(draft: Draft, current: Record, late: Record) -> Record:
    """Put a late value into the history, and leave the current one alone."""
    draft.succeed("backfilled", current, replace(late, status="superseded"))
    return draft.change("amended", current, version=current.version + 1)


def retract(
    draft: Draft, current: Record, rule: str, *, forced: bool = False, by: str | None = None
) -> Record:
    """The value stays in the record, as what was true until now. `by` is the turn that says so."""
    event, time = draft.event, draft.perceived.time
    ended = replace(
        current,
        status="superseded",
        true_until=max(time, last_word(current)),
        event_id=event.id,
        agent_id=draft.context.writer.agent,
        rule=rule,
        links=(by,) if by else (),
    )
    if is_late(draft, current) and not forced:
        # An entry that begins and ends at once: from then on, the key had no value.
        return backfill(draft, current, replace(ended, time=time, true_from=None, true_until=time))
    return draft.succeed("retracted", current, ended)
