"""Keeps each stored memory's `expires_at` equal to what its writer and today's policy ask for."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from mnemolog.memory.commands.expire import ApplyLifetimes, Asked, retimed
from mnemolog.memory.lifetimes import writers_ttl
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.policy.perception import DAY
from mnemolog.schemas.record import FINDING, STATED_FIELDS, Record
from mnemolog.stream_processors.upkeep.run import Steps, UpkeepRun

# The first release's `AgentsSession` sent this ttl with every transcript item, unasked.
_SDK_KEYS, _SDK_TTL = "transcript/", 730 * DAY


def apply_lifetimes_to_all(run: UpkeepRun) -> Steps:
    for page in run.memories.pages("active", "superseded", "expired", *HELD):
        yield from apply_lifetimes(run, page)
        yield


def apply_lifetimes(run: UpkeepRun, records: Sequence[Record]) -> Steps:
    turns = {record.id: record for record in records}
    quoted = (id for record in records if record.intent == FINDING for id in record.origins)
    turns |= {turn.id: turn for turn in run.memories.by_ids(id for id in quoted if id not in turns)}
    policy, now = run.whole_policy, run.now
    wrong = [record for record in records if retimed(record, turns.get, policy, now) != record]
    # The first release kept neither whose ttl it was nor which fields were the writer's. Their events do.
    older = [record for record in wrong if record.renewed_at is None or record.stamped_ttl is not None]
    writes = run.memories.writes_to(id for record in older for id in (record.id, *record.origins))
    asked = {record.id: _asked(record, writes) for record in older}
    yield from run.send_all("retimed", [record.id for record in wrong], partial(_command, asked))


def _command(asked: Mapping[str, Asked], ids: tuple[str, ...]) -> ApplyLifetimes:
    return ApplyLifetimes(memory_ids=ids, asked={id: asked[id] for id in ids if id in asked})


def _asked(record: Record, writes: Mapping[str, list[dict[str, Any]]]) -> Asked:
    events, ttls = [], set()
    for write in (write for id in (record.id, *record.origins) for write in writes.get(id, ())):
        command = write.get("command") or {}
        # An approval carries the event or the patch that it applies.
        deferred = command.get("deferred") or {}
        event, command = write.get("event") or deferred.get("event"), deferred.get("patch") or command
        if event and event["id"] in record.sources:
            events.append(event)
            ttls.add(event.get("ttl"))
        elif "patch" in command:
            ttls.add(command["patch"].get("ttl"))
    own = record.stamped_ttl in ttls or (not events and writers_ttl(record) is not None)
    own = own and not (record.stamped_ttl == _SDK_TTL and (record.key or "").startswith(_SDK_KEYS))
    stated = tuple(name for name in STATED_FIELDS if any(name in event for event in events))
    return Asked(ttl=record.stamped_ttl if own else None, stated=stated)
