"""PATCH: a new version of a memory, with some fields changed."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import orjson
from msgspec.structs import replace

from mnemolog.memory.commands.command import MemoryCommand
from mnemolog.memory.decide import add_reads
from mnemolog.memory.guard.hold import hold
from mnemolog.memory.guard.trust import OUTRANKED, outranking
from mnemolog.memory.lifetimes import lifetime_of, with_expiry
from mnemolog.memory.lineage.rewording import perceive_again, rekeyed, reword_fact, reword_turn
from mnemolog.memory.state import Decision, State
from mnemolog.perception.guard.redaction import Redactor
from mnemolog.perception.guard.verdicts import concern_in, concern_with_key, said_in
from mnemolog.perception.perceive import perceive
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import FINDING, Change, Record
from mnemolog.schemas.writes import Patch


class PatchMemory(MemoryCommand):
    op = "patch"
    follows_origins = True

    patch: Patch

    @property
    def said(self) -> str | None:
        return self.patch.text

    def add_reads_on(self, context: EventContext, reads: ReadSet) -> None:
        self.add_reads(reads)
        if self.patch.text is not None:
            reads.descendants_of.add(self.memory_id)
            reads.effects_of.add(self.memory_id)
        if self.patch.text is not None or self._sets_value:
            reads.later.append(partial(self._add_new_keys, context))

    def _add_new_keys(self, context: EventContext, found: Mapping[str, Record], reads: ReadSet) -> None:
        """The keys of the new words hang on who said the old ones, so the memory is read first."""
        state = State(found.values())
        record = state.by_id(self.memory_id)
        if record is not None and not self._refusal(record, state):
            patch = self.without_secrets(state, Redactor(context.policy.guard.redact))
            patched = patch._patched(record, context)
            reads.keys.update([patched.key] if patched.key else [])
            if turn := patch._patched_turn(record, patched, state, context):
                add_reads(reads, perceive_again(turn[1], context))

    @property
    def _sets_value(self) -> bool:
        return "value" in self.patch.model_fields_set

    def without_secrets(self, state: State, redactor: Redactor) -> "PatchMemory":
        """The memory's key may be what shows a value to be a secret."""
        patch, record = self.patch, state.by_id(self.memory_id)
        kept = {
            "text": patch.text and redactor.text(patch.text),
            "value": redactor.json(patch.value, (record and record.key) or ""),
            "metadata": redactor.json(patch.metadata),
        }
        given = {name: value for name, value in kept.items() if name in patch.model_fields_set}
        return self.model_copy(update={"patch": patch.model_copy(update=given)})

    def decide(self, state: State, context: EventContext) -> Decision:
        decision = self.decide_unguarded(state, context)
        patch, trust, policy = self.patch, context.writer.trust, context.policy.guard
        record, patched = state.by_id(self.memory_id), decision.main
        if decision.status != "applied" or record is None or patched is None:
            return decision
        reworded = patched.event_id == self.id
        said = said_in(patched.text if reworded else None, patch.value, patch.metadata)
        concern = concern_in(said, patched.source, policy, record.role)
        if concern is None or concern.status == "pending":
            if outranking(state, decision, trust, context):
                concern = OUTRANKED
            elif trust == "verified":
                concern = None
            elif reworded:
                # A patched turn can change a keyed fact too.
                keyed = [change.record for change in decision.changes if change.action == "updated"]
                found = (
                    concern_with_key(one.key, one.value, trust, policy, working=one.kind == "working")
                    for one in keyed
                    if one.key
                )
                concern = concern or next(filter(None, found), None)
        if concern is None:
            return decision
        # Pinned, so that its approval cannot undo a later version.
        fields = self.model_dump(mode="json", exclude_unset=True)
        fields |= {"id": self.id, "expected_version": record.version}
        return hold(state, context, concern, self._asked(record, context), [record], patch=fields)

    def decide_unguarded(self, state: State, context: EventContext) -> Decision:
        return super().decide(state, context)

    def _asked(self, record: Record, context: EventContext) -> Record:
        """Holds none of the memory's own words, so that deleting the memory leaves no copy of them."""
        given = self.patch.model_dump(mode="json", exclude_unset=True)
        return Record(
            id="",
            number=0,
            version=1,
            kind=record.kind,
            text=self.patch.text or orjson.dumps(given).decode(),
            key=record.key,
            value=self.patch.value,
            visibility=record.visibility,
            shared_with=record.shared_with,
            agent_id=context.writer.agent,
            session_id=record.session_id,
            event_id=self.id,
            sources=(self.id,),
            source=min(record.source, context.writer.trust, key=TRUST.__getitem__),
            time=context.now,
            created_at=context.now,
            updated_at=context.now,
            expires_at=record.expires_at,
        )

    def apply(self, record: Record, state: State, context: EventContext) -> Decision:
        if reason := self._refusal(record, state):
            return Decision("rejected", (), record, reason=reason)
        patched = self._patched(record, context)
        if turn := self._patched_turn(record, patched, state, context):
            changes = reword_turn(state, *turn, context, patched if record.intent == FINDING else None)
        elif patched.event_id == self.id:
            changes = reword_fact(state, record, patched, context)
        else:
            changes = [Change("updated", patched)]
        main = next(change.record for change in reversed(changes) if change.record.id == record.id)
        return Decision("applied", tuple(changes), main, "patch")

    def _refusal(self, record: Record, state: State) -> str | None:
        if record.status in HELD:
            return "this memory waits for review; it cannot be changed"
        if self._sets_value and record.key is None:
            return "value: this memory has no key; change its text"
        if record.intent == FINDING and self._sets_value:
            return "value: this memory quotes a turn; change its text"
        if record.intent == FINDING and self.patch.text is not None:
            turn = state.by_id(record.origins[0])
            return None if turn and record.text in turn.text else "text: its turn no longer has these words"
        return None

    def _patched(self, record: Record, context: EventContext) -> Record:
        patch = self.patch
        fields = patch.model_dump(include={"metadata", "importance", "confidence"}, exclude_none=True)
        if patch.metadata is not None:
            fields["metadata_in"] = None
        if patch.model_fields_set & {"ttl", "valid_until"}:
            fields |= self._lifetime(record, context)
        if reworded := self._sets_value or patch.text not in (None, record.text):
            fields |= self._rewording(record, context)
        if record.intent == FINDING:
            fields |= {"origins": record.origins, "repeat_key": FINDING, "time": record.time}
        patched = replace(record, version=record.version + 1, updated_at=context.now, rule="patch", **fields)
        return with_expiry(rekeyed(record, patched, context) if reworded else patched, context.policy)

    def _patched_turn(
        self, record: Record, patched: Record, state: State, context: EventContext
    ) -> tuple[Record, Record] | None:
        """The turn that gets other words, before and after. A finding's words are its turn's."""
        if patched.event_id != self.id:
            return None
        if record.intent == FINDING and (turn := state.by_id(record.origins[0])):
            patch = Patch.model_construct(text=turn.text.replace(record.text, patched.text))
            return turn, self.model_copy(update={"patch": patch})._patched(turn, context)
        return (record, patched) if record.key is None else None

    def _lifetime(self, record: Record, context: EventContext) -> dict[str, Any]:
        """Null lifts the writer's limit. The policy's stays."""
        given, fields = self.patch.model_fields_set, lifetime_of(record) | {"renewed_at": context.now}
        return fields | {name: getattr(self.patch, name) for name in given & {"ttl", "valid_until"}}

    def _rewording(self, record: Record, context: EventContext) -> dict[str, Any]:
        patch, writer, sets_value = self.patch, context.writer, self._sets_value
        # The old value of an extracted fact must not outlive the words that it came from.
        value = patch.value if sets_value else None if record.fact else record.value
        shown = value if isinstance(value, str) else orjson.dumps(value).decode()
        fact = replace(record.fact, object=shown) if record.fact and sets_value else None
        if patch.text is not None:
            text = patch.text
        elif record.fact and record.fact.object in record.text:
            text = record.text.replace(record.fact.object, shown)
        else:
            text = f"{record.key}: {shown}"
        # As a keyed event, so that the text is analysed whole and never taken for filler.
        event = Event.model_construct(id=self.id, user_id="-", key="-", text=text, speaker=record.speaker)
        part = perceive(event, context).parts[0]
        return {
            "text": part.text,
            "value": value,
            "fact": fact,
            "entities": part.entities,
            "time_anchor": part.time_anchor,
            "repeat_key": None,
            "origins": (),
            "event_id": self.id,
            "sources": (self.id,),
            "agent_id": writer.agent,
            "source": min(record.source, writer.trust, key=TRUST.__getitem__),
            "inferred": False,
            "approved_by": None,
            "status": "active" if record.key is not None and record.status == "superseded" else record.status,
            "true_from": max(context.now, record.true_from or record.time),
            "true_until": None if record.key is not None else record.true_until,
            # A turn keeps its place in the conversation.
            "time": record.time if record.key is None else context.now,
        }
