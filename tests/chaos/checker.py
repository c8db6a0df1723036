"""Holds a history against the promises. It does no I/O."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import accumulate

from tests.chaos.history import Said, Stored


def check(calls, ending):
    """Each anomaly, as its kind and its place."""
    asked_to_erase = {call.user for call in calls if call.kind == "erase"}
    by_key = defaultdict(list)
    for call in calls:
        if call.kind not in ("erase", "say") and call.user not in asked_to_erase:
            by_key[call.user, call.key].append(call)
    found = []
    for place in by_key.keys() | {place for place in ending.memories if place[0] not in asked_to_erase}:
        stored = ending.memories.get(place, Stored([]))
        found += [(kind, (*place, what)) for kind, what in _one_key(by_key[place], stored)]
    return [*found, *_turns(calls, ending), *_erasures(calls, ending), *ending.seen]


def _one_key(calls, stored):
    counts, version_of = Counter(value for _, value in stored.versions), {v: n for n, v in stored.versions}
    writes = [call for call in calls if call.kind != "read"]
    if [number for number, _ in stored.versions] != list(range(1, len(stored.versions) + 1)):
        yield "gap", None
    # Every value is unique, so only a repeated event can reinforce one.
    if stored.reinforcements:
        yield "applied twice", None
    yield from (("applied twice", value) for value, count in counts.items() if count > 1)
    possible = {call.value for call in writes if call.result != "failed"}
    yield from (("never written", value) for value in counts.keys() - possible)
    for call in writes:
        version = version_of.get(call.value)
        if version is None:
            if call.result == "done":
                yield "lost", call.value
        elif call.kind == "swap" and version != call.expected + 1:
            yield "stale swap won", call.value
        elif call.version not in (None, version) and counts[call.value] == 1:
            yield "wrong outcome", call.value
    yield from _reads(calls, dict(stored.versions))


def _reads(calls, value_at):
    """A read sees a real version, no older than any that a call had seen before it began."""
    seen = sorted((call.end, call.version) for call in calls if call.result == "done" and call.version)
    ends, newest = [end for end, _ in seen], [0, *accumulate((version for _, version in seen), max)]
    for call in calls:
        if call.kind == "read" and call.result == "done":
            if call.version < newest[bisect_left(ends, call.start)]:
                yield "stale read", call.version
            if call.version and value_at.get(call.version) != call.value:
                yield "phantom read", call.value


def _turns(calls, ending):
    """Each turn has one lasting statement, which only the learned reader finds."""
    for call in calls:
        if call.kind == "say":
            said = ending.said.get(place := (call.user, call.value), Said())
            if said.turns > 1 or said.findings > 1:
                yield "applied twice", place
            elif call.result == "done" and not said.turns:
                yield "lost", place
            elif said.findings != said.turns:
                yield "finding lost" if said.turns else "never written", place


def _erasures(calls, ending):
    """An erased user's events are all dated before the erasure, so nothing of theirs may ever show again."""
    erased_at = {call.user: call.end for call in calls if call.kind == "erase" and call.result == "done"}
    for call in calls:
        if call.kind == "read" and call.version and call.start > erased_at.get(call.user, call.start):
            yield "brought back", (call.user, call.value)
    yield from (("brought back", place) for place in ending.memories if place[0] in erased_at)
    yield from (("brought back", (user, f"{rows} rows")) for user, rows in ending.remnants.items() if rows)
