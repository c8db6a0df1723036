"""Keeps what an event costs to store in proportion to its size, however many memories it makes.

Each memory has a copy of the event's metadata and entities. Once those copies add up, the further memories
keep only what is short, and name the memory that has it all.
"""

from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import orjson
from msgspec.structs import replace

from mnemolog.schemas.record import VERSION_ACTIONS, Change

BRIEF_BYTES = 1024  # what every memory may have, of metadata and of entities
_COPIED_BYTES = 64 * 1024

Item = TypeVar("Item")


def with_few_copies(
    changes: Sequence[Change], event_id: str, metadata: dict[str, Any] | None, entities: Collection[str] = ()
) -> tuple[Change, ...]:
    """`changes` are those of one write. `metadata` is the very object that its new records were given."""
    if len(changes) < 2 or not (metadata or entities):
        return tuple(changes)
    fields, tags = _brief((metadata or {}).items()), _brief(entities)
    if len(fields) == len(metadata or ()) and len(tags) == len(entities):
        return tuple(changes)
    brief, dropped = dict(fields), set(entities) - set(tags)
    room = _COPIED_BYTES // len(orjson.dumps([metadata, list(entities)]))
    whole: list[str] = []

    def stored(change: Change) -> Change:
        record = change.record
        if record.event_id != event_id or (metadata and record.metadata is not metadata):
            return change
        if len(whole) <= room:
            whole.append(record.id)
            return change
        if record.id in whole and change.action not in VERSION_ACTIONS:
            return change
        left = tuple(tag for tag in record.entities if tag not in dropped)
        return Change(change.action, replace(record, metadata=brief, entities=left, metadata_in=whole[0]))

    return tuple(map(stored, _reinforced_once(changes)))


def _brief(items: Collection[Item]) -> list[Item]:
    """The shortest, as many as fit, in their order."""
    sizes, room, chosen = [len(orjson.dumps(item)) for item in items], BRIEF_BYTES, set()
    for place in sorted(range(len(sizes)), key=sizes.__getitem__):
        if (room := room - sizes[place]) >= 0:
            chosen.add(place)
    return [item for place, item in enumerate(items) if place in chosen]


def _reinforced_once(changes: Sequence[Change]) -> list[Change]:
    """A text may repeat itself in every piece. A memory's last change counts all the repeats before it."""
    last = {change.record.id: place for place, change in enumerate(changes) if change.action == "reinforced"}
    return [
        change
        for place, change in enumerate(changes)
        if change.action != "reinforced" or last[change.record.id] == place
    ]
