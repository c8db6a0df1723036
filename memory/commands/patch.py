"""PATCH: a new version of a memory, with some fields changed."""

from typing import Any

import orjson
from msgspec.structs import replace

from mnemolog.memory.commands.command import MemoryCommand
from mnemolog.memory.guard.hold import hold
from mnemolog.memory.guard.trust import OUTRANKED, outranking
from mnemolog.memory.lifetimes import lifetime_of, with_expiry
from mnemolog.memory.state import Decision, State
from mnemolog.perception.guard.redaction import Redactor
from mnemolog.perception.guard.verdicts import concern_in, concern_with_key, said_in
from mnemolog.perception.perceive import perceive
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change, Record
from mnemolog.schemas.writes import Patch


class PatchMemory(MemoryCommand):
    op = "patch"
    follows_origins = True  # it retires what was drawn from the old words

    patch: Patch

    def add_reads(self, reads: ReadSet) -> None:
        super().add_reads(reads)
        if self.patch.text is not None:
            reads.descendants_of.add(self.memory_id)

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
        concern = concern_in(said, patched.source, policy)
        if concern is None or concern.status == "pending":
            if outranking(state, decision, trust, context):
                concern = OUTRANKED
            elif trust == "verified":
                concern = None
            elif reworded and record.key is not None:
                concern = concern or concern_with_key(record.key, patched.value, trust, policy)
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
        patch, now = self.patch, context.now
        if record.status in HELD:
            return Decision(
                "rejected", (), record, reason="this memory waits for review; it cannot be changed"
            )
        sets_value = "value" in patch.model_fields_set
        if sets_value and record.key is None:
            return Decision("rejected", (), record, reason="value: this memory has no key; change its text")
        fields = patch.model_dump(include={"metadata", "importance", "confidence"}, exclude_none=True)
        if patch.model_fields_set & {"ttl", "valid_until"}:
            fields |= self._lifetime(record, context)
        reworded = sets_value or patch.text not in (None, record.text)
        if reworded:
            fields |= self._rewording(record, context)
        patched = replace(record, version=record.version + 1, updated_at=now, rule="patch", **fields)
        patched = with_expiry(patched, context.policy)
        changes = [Change("updated", patched)]
        if reworded:
            # The turns that stated the old value, and the facts that only the old words held up.
            stating = [turn for id in record.origins if record.fact and (turn := state.by_id(id))]
            drawn = [fact for fact in state.derived_from(record.id) if fact.origins == (record.id,)]
            changes += [
                Change("superseded", replace(old, status="superseded", true_until=now, updated_at=now))
                for old in (*stating, *drawn)
                if old.status == "active" and not (old.fact and _still_says(patched, old.fact.object))
            ]
        return Decision("applied", tuple(changes), patched, "patch")

    def _lifetime(self, record: Record, context: EventContext) -> dict[str, Any]:
        """Null lifts the writer's limit. The policy's stays."""
        given, fields = self.patch.model_fields_set, lifetime_of(record) | {"renewed_at": context.now}
        return fields | {name: getattr(self.patch, name) for name in given & {"ttl", "valid_until"}}

    def _rewording(self, record: Record, context: EventContext) -> dict[str, Any]:
        patch, writer = self.patch, context.writer
        sets_value = "value" in patch.model_fields_set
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


def _still_says(record: Record, words: str) -> bool:
    return record.key is None and words.casefold() in record.text.casefold()
