"""PATCH: a new version of a memory, with some fields changed."""

from datetime import timedelta
from typing import Any

import orjson
from msgspec.structs import replace

from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import TRUST
from mnemolog.schemas.needs import Needs
from mnemolog.schemas.record import Change, Record
from mnemolog.schemas.writes import Patch
from mnemolog.stream_processors.rules.commands.command import MemoryCommand
from mnemolog.stream_processors.rules.encoding import encode
from mnemolog.stream_processors.rules.state import Decision, Occasion, State


class PatchMemory(MemoryCommand):
    op = "patch"
    follows_origins = True  # it retires what was drawn from the old words

    patch: Patch

    def add_needs(self, needs: Needs) -> None:
        super().add_needs(needs)
        if self.patch.text is not None:
            needs.descendants_of.add(self.memory_id)

    def apply(self, record: Record, state: State, occasion: Occasion) -> Decision:
        patch, now = self.patch, occasion.now
        sets_value = "value" in patch.model_fields_set
        if sets_value and record.key is None:
            return Decision("rejected", (), record, reason="value: this memory has no key; change its text")
        fields = patch.model_dump(include={"metadata", "importance", "confidence"}, exclude_none=True)
        if patch.model_fields_set & {"ttl", "valid_until"}:
            fields |= self._lifetime(record, occasion)
        reworded = sets_value or patch.text not in (None, record.text)
        if reworded:
            fields |= self._rewording(record, occasion)
        patched = replace(record, version=record.version + 1, updated_at=now, rule="patch", **fields)
        changes = [Change("updated", patched)]
        if reworded:
            # The turns that stated the old value, and the facts that only the old words held up.
            stating = [turn for id in record.origins if record.fact and (turn := state.by_id(id))]
            drawn = [fact for fact in state.drawn_from(record.id) if fact.origins == (record.id,)]
            changes += [
                Change("superseded", replace(old, status="superseded", true_until=now, updated_at=now))
                for old in (*stating, *drawn)
                if old.status == "active" and not (old.fact and _still_says(patched, old.fact.object))
            ]
        return Decision("applied", tuple(changes), patched, "patch")

    def _lifetime(self, record: Record, occasion: Occasion) -> dict[str, Any]:
        """Null lifts the limit."""
        given = self.patch.model_fields_set
        ttl = self.patch.ttl if "ttl" in given else record.ttl
        valid_until = self.patch.valid_until if "valid_until" in given else record.valid_until
        ends = [valid_until, occasion.now + timedelta(seconds=ttl) if ttl else None]
        expires_at = min((end for end in ends if end), default=None)
        return {"ttl": ttl, "valid_until": valid_until, "expires_at": expires_at}

    def _rewording(self, record: Record, occasion: Occasion) -> dict[str, Any]:
        patch, writer = self.patch, occasion.writer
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
        part = encode(event, occasion).parts[0]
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
            "status": "active" if record.key is not None and record.status == "superseded" else record.status,
            "true_from": max(occasion.now, record.true_from or record.time),
            "true_until": None if record.key is not None else record.true_until,
            # A turn keeps its place in the conversation.
            "time": record.time if record.key is None else occasion.now,
        }


def _still_says(record: Record, words: str) -> bool:
    return record.key is None and words.casefold() in record.text.casefold()
