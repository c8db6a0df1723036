"""Chooses the records of a backlog that are decided ahead of their place in the topic.

A flow is a tenant's small records, or its large ones. The topic's own order already serves the flow that
has most of the backlog, so all the others take turns ahead of it. Each subject's records stay in order.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mnemolog.sinks.kafka import KafkaMessage

SMALL_BYTES = 4 * 1024
# What is kept in memory for one flow, and for all. The rest is left to its place in the topic.
FLOW_BYTES, ALL_BYTES = 2 << 20, 32 << 20
_RECORD_OVERHEAD = 200
_LEAST_PRUNED = 1_000
# Read from the envelope's clear part, with no key. Opening the record proves it.
_TENANT = re.compile(rb'"tenant"\s{0,8}:\s{0,8}"([^"]{1,64})"')

_Subject = tuple[int, bytes | None]  # a partition and a record's key


class _Kept(NamedTuple):
    record: KafkaMessage
    after: int  # the offset of its subject's record before it, or -1


@dataclass(slots=True, eq=False)
class _Flow:
    kept: list[_Kept] = field(default_factory=list)
    kept_bytes: int = 0
    left: dict[int, tuple[int, int]] = field(default_factory=dict)  # by partition: the last offset, and bytes
    in_turn: bool = False

    @property
    def weight(self) -> int:
        return self.kept_bytes + sum(size for _, size in self.left.values())

    def keep_only(self, kept: list[_Kept]) -> int:
        """Gives the bytes that this frees."""
        before, self.kept = self.kept_bytes, kept
        self.kept_bytes = sum(_size(each.record) for each in kept)
        return before - self.kept_bytes


class Turn(NamedTuple):
    flow: _Flow
    records: list[KafkaMessage]


class FairQueue:
    """Must be given every record of a partition, in order, from its offset in `decided` on."""

    def __init__(self, decided: Mapping[int, int]) -> None:
        self._decided = dict(decided)
        self._flows: dict[tuple[bytes, bool], _Flow] = {}
        self._last: dict[_Subject, tuple[int, bool]] = {}  # its last offset, and whether that one was kept
        self._ahead: dict[_Subject, int] = {}  # the last offset that was decided ahead
        self._kept_bytes, self._prune_at = 0, _LEAST_PRUNED

    def __bool__(self) -> bool:
        return bool(self._flows)

    def add(self, record: KafkaMessage) -> None:
        if self._is_decided(record.partition, record.offset):
            return
        size, named = _size(record), _TENANT.search(record.value or b"")
        name = named[1] if named else b"", size > SMALL_BYTES
        flow = self._flows.get(name) or self._flows.setdefault(name, _Flow())
        after, reachable = self._last.get(subject := (record.partition, record.key), (-1, True))
        fits = flow.kept_bytes + size <= FLOW_BYTES and self._kept_bytes + size <= ALL_BYTES
        if keep := fits and (reachable or self._is_decided(record.partition, after)):
            flow.kept.append(_Kept(record, after))
            flow.kept_bytes += size
            self._kept_bytes += size
        else:
            flow.left[record.partition] = record.offset, flow.left.get(record.partition, (0, 0))[1] + size
        self._last[subject] = record.offset, keep

    def advance(self, decided: Mapping[int, int]) -> None:
        """Each partition is decided in its own order up to these offsets."""
        moved = {p: offset for p, offset in decided.items() if offset > self._decided.get(p, 0)}
        if not moved:
            return
        self._decided |= moved
        is_decided = self._is_decided
        for flow in self._flows.values():
            kept = [each for each in flow.kept if not is_decided(each.record.partition, each.record.offset)]
            self._kept_bytes -= flow.keep_only(kept)
            flow.left = {p: left for p, left in flow.left.items() if not is_decided(p, left[0])}
        self._drop_empty_flows()
        if len(self._last) >= self._prune_at:
            self._last = {key: last for key, last in self._last.items() if not is_decided(key[0], last[0])}
            self._ahead = {key: offset for key, offset in self._ahead.items() if key in self._last}
            self._prune_at = max(2 * len(self._last), _LEAST_PRUNED)

    def turns(self) -> Iterator[Turn]:
        """One for each flow that has something to decide, and whose last turn has ended."""
        heaviest = max(self._flows.values(), key=lambda flow: flow.weight, default=None)
        for flow in self._flows.values():
            if flow is not heaviest and not flow.in_turn and (records := self._take(flow)):
                flow.in_turn = True
                yield Turn(flow, records)

    def end(self, turn: Turn, decided: int) -> None:
        """Those past the first `decided` wait for their place, and so do their subjects' later records."""
        for record in turn.records[:decided]:
            self._ahead[record.partition, record.key] = record.offset
        turn.flow.in_turn = False
        self._drop_empty_flows()

    def went_ahead(self, record: KafkaMessage) -> bool:
        """The one call that another thread may make."""
        return record.offset <= self._ahead.get((record.partition, record.key), -1)

    def _take(self, flow: _Flow) -> list[KafkaMessage]:
        """One large record, or as many small ones as make one."""
        taken, offsets, room = list[KafkaMessage](), set[tuple[int, int]](), SMALL_BYTES
        for record, after in flow.kept:
            before = record.partition, after
            went = after <= self._ahead.get((record.partition, record.key), -1)
            if went or before in offsets or self._is_decided(*before):
                if (room := room - _size(record)) < 0 and taken:
                    break
                taken.append(record)
                offsets.add((record.partition, record.offset))
        if taken:
            kept = [each for each in flow.kept if (each.record.partition, each.record.offset) not in offsets]
            self._kept_bytes -= flow.keep_only(kept)
        return taken

    def _is_decided(self, partition: int, offset: int) -> bool:
        return offset < self._decided.get(partition, 0)

    def _drop_empty_flows(self) -> None:
        self._flows = {name: flow for name, flow in self._flows.items() if flow.weight or flow.in_turn}


def _size(record: KafkaMessage) -> int:
    return len(record.value or b"") + _RECORD_OVERHEAD
