"""Looks over all of a user's memories: to keep the overviews, and to propose facts from repeated episodes."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple

from mnemolog.memory.commands.overviews import Reconsider, WriteOverview
from mnemolog.memory.upkeep import derived, extracts, staleness
from mnemolog.schemas.record import OVERVIEW, Record
from mnemolog.stream_processors.upkeep.costs import zone_of
from mnemolog.stream_processors.upkeep.patterns import propose_patterns
from mnemolog.stream_processors.upkeep.visit import Steps, Visit

LATEST_MEMORIES = 10_000
LINES = 5
DETAILS = 50
MOST_NAMES = 20  # of persons, and of topics
# Intent tags that tell how a thing was said, and not what it is about.
_MANNERS = ("statement", "question", "request")

By = Literal["person", "period", "topic"]


class Group(NamedTuple):
    by: By
    name: str
    members: list[Record]  # oldest first


def survey(visit: Visit) -> Steps:
    policy = visit.policy.consolidation
    records: list[Record] = []
    if policy.overviews or policy.patterns:
        records = yield from _latest(visit)
    if policy.patterns:
        yield from propose_patterns(visit, records)
    yield from _keep_overviews(visit, records if policy.overviews else [])


def _latest(visit: Visit) -> Generator[None, None, list[Record]]:
    now, records = visit.now, []
    for page in visit.holdings.pages("active"):
        records += [
            record
            for record in page
            if record.status_at(now) == "active"
            and record.kind != "working"
            and record.readings is None
            and record.role != "system"
            and (record.repeat_key == derived.DISTILLED or not derived.is_derived(record))
        ]
        yield
        if len(records) >= LATEST_MEMORIES:
            break
    return sorted(records, key=lambda record: (record.time, record.number))


def _keep_overviews(visit: Visit, records: Sequence[Record]) -> Steps:
    existing = {(each.scope, each.key): each for each in visit.holdings.derived([OVERVIEW], ["active"])}
    audiences: defaultdict[derived.Audience, list[Record]] = defaultdict(list)
    for record in records:
        audiences[derived.audience(record)].append(record)
    # Each audience by itself, so that what one may not see does not even sway the choice of lines.
    for seen in audiences.values():
        candidates = {}
        for place, record in enumerate(seen):
            candidates[record.id] = extracts.candidate(record)
            if place % 500 == 499:
                yield
        rare = extracts.rarity(list(candidates.values()))
        for by, name, members in _groups(seen, zone_of(visit), visit.policy.consolidation.details):
            key = derived.derived_key(OVERVIEW, members[0], by, name.casefold())
            # A fact speaks for the turn that it was drawn from.
            told = {origin for member in members if member.fact for origin in member.origins}
            speaking = [member for member in members if member.id not in told]
            places = extracts.choose([candidates[member.id] for member in speaking], LINES, rare)
            if places:
                current = existing.pop((members[0].scope, key), None)
                yield from _write(
                    visit, key, Group(by, name, members), [speaking[at] for at in places], current
                )
            yield
    # Past the latest memories, a group may only be out of sight. Its overview stays while its sources do.
    if len(records) < LATEST_MEMORIES:
        for overview in existing.values():
            yield from visit.send("outdated", Reconsider(memory_id=overview.id, withdraw=True))


def _write(visit: Visit, key: str, group: Group, quoted: list[Record], current: Record | None) -> Steps:
    details, count = tuple(member.id for member in group.members[-DETAILS:]), len(group.members)
    if (
        current is not None
        and current.status_at(visit.now) == "active"
        and staleness.lines_of(current) == [extracts.quote(record) for record in quoted]
        and (tuple(current.value["details"]), current.value["count"]) == (details, count)
    ):
        return
    command = WriteOverview(
        key=key,
        current_id=current.id if current else None,
        by=group.by,
        name=group.name,
        quoted=tuple(record.id for record in quoted),
        details=details,
        count=count,
    )
    yield from visit.send("overviews", command)


def _groups(records: Sequence[Record], zone: tzinfo, least: int) -> list[Group]:
    groups: dict[tuple[By, str], Group] = {}
    for record in records:
        day = record.time.astimezone(zone).date().isoformat()
        person = record.fact.subject if record.fact else record.speaker
        if person is None and record.key is None and record.role in (None, "user"):
            person = "user"
        names: list[tuple[By, str | None]] = [("period", day), ("period", day[:7]), ("person", person)]
        names += [("topic", name) for name in (record.intent, *record.entities) if name not in _MANNERS]
        for by, name in {(by, name.casefold()): (by, name) for by, name in names if name}.values():
            groups.setdefault((by, name.casefold()), Group(by, name, [])).members.append(record)

    def is_own(group: Group) -> bool:
        """A person is no topic too, and a month of one day says nothing more."""
        if group.by == "period" and len(group.name) == len("2026-01"):
            return len({member.time.astimezone(zone).day for member in group.members}) > 1
        return group.by != "topic" or ("person", group.name.casefold()) not in groups

    large = [group for group in groups.values() if len(group.members) >= least and is_own(group)]
    large.sort(key=lambda group: -len(group.members))
    return [
        *(group for group in large if group.by == "period"),
        *[group for group in large if group.by == "person"][:MOST_NAMES],
        *[group for group in large if group.by == "topic"][:MOST_NAMES],
    ]
