"""Looks over all of a user's memories: to keep the overviews, and to propose facts from repeated episodes."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Literal, NamedTuple

from mnemolog.memory.commands.overviews import RefreshDerived, WriteOverview
from mnemolog.memory.upkeep import derived, quotes
from mnemolog.perception.rules.persons import USER
from mnemolog.recall.profile import Entry, current_entries
from mnemolog.schemas.record import FINDING, OVERVIEW, Record
from mnemolog.stream_processors.upkeep.consolidation import propose_patterns
from mnemolog.stream_processors.upkeep.run import Steps, UpkeepRun

LATEST_MEMORIES = 10_000
LINES = 5
DETAILS = 50
MOST_NAMES = 20  # of persons, and of topics
# These tell how a thing was said, and not what it is about.
_NO_TOPICS = ("statement", "question", "request", "facts")

By = Literal["person", "period", "topic"]
# The entries that each memory gives the profile, by its id.
Profile = Mapping[str, Sequence[Entry]]


class Group(NamedTuple):
    by: By
    name: str
    members: list[Record]  # oldest first


def survey(run: UpkeepRun) -> Steps:
    policy = run.policy.consolidation
    records: list[Record] = []
    if policy.overviews or policy.patterns:
        records = yield from _latest(run)
    profile = profile_of(records, run.subject.user_id, run.now)
    records = [record for record in records if record.intent != FINDING]
    if policy.patterns:
        yield from propose_patterns(run, records)
    yield from _keep_overviews(run, records if policy.overviews else [], profile)


def _latest(run: UpkeepRun) -> Generator[None, None, list[Record]]:
    now, records, count = run.now, list[Record](), 0
    for page in run.memories.pages("active"):
        found = [
            record
            for record in page
            if record.status_at(now) == "active"
            and record.kind != "working"
            and record.readings is None
            and record.role != "system"
            and (record.repeat_key == derived.DISTILLED or not derived.is_derived(record))
        ]
        records += found
        count += sum(record.intent != FINDING for record in found)
        yield
        if count >= LATEST_MEMORIES:
            break
    return sorted(records, key=lambda record: (record.time, record.number))


def profile_of(records: Sequence[Record], user_id: str | None, now: datetime) -> Profile:
    """A finding's entry stands under its turn, which is what an overview quotes."""
    known, profile = {record.id: record for record in records}, defaultdict[str, list[Entry]](list)
    for seen in _by_audience(records):
        for entry in current_entries(seen, lambda ids: filter(None, map(known.get, ids)), user_id, now):
            record = entry.record
            profile[record.origins[0] if record.intent == FINDING else record.id].append(entry)
    return profile


def _by_audience(records: Sequence[Record]) -> Iterable[list[Record]]:
    """Each by itself, so that what one audience may not see does not even sway the choice of lines."""
    audiences: defaultdict[derived.Audience, list[Record]] = defaultdict(list)
    for record in records:
        audiences[derived.audience(record)].append(record)
    return audiences.values()


def _keep_overviews(run: UpkeepRun, records: Sequence[Record], profile: Profile) -> Steps:
    existing = {(each.scope, each.key): each for each in run.memories.derived([OVERVIEW], ["active"])}
    for seen in _by_audience(records):
        candidates = {}
        for place, record in enumerate(seen):
            candidates[record.id] = quotes.candidate(record, is_lasting=record.id in profile)
            if place % 500 == 499:
                yield
        rare = quotes.rarity(list(candidates.values()))
        for by, name, members in groups_of(seen, profile, run.zone, run.policy.consolidation.details):
            key = derived.derived_key(OVERVIEW, members[0], by, name.casefold())
            # A fact is quoted in place of the turn that stated it.
            told = {origin for member in members if member.fact for origin in member.origins}
            speaking = [member for member in members if member.id not in told]
            places = quotes.choose([candidates[member.id] for member in speaking], LINES, rare)
            if places:
                current = existing.pop((members[0].scope, key), None)
                yield from _write(
                    run, key, Group(by, name, members), [speaking[at] for at in places], current
                )
            yield
    # Past the latest memories, a group may only be out of sight. Its overview stays while its sources do.
    if len(records) < LATEST_MEMORIES:
        for overview in existing.values():
            yield from run.send("outdated", RefreshDerived(memory_id=overview.id, withdraw=True))


def _write(run: UpkeepRun, key: str, group: Group, quoted: list[Record], current: Record | None) -> Steps:
    details, count = tuple(member.id for member in group.members[-DETAILS:]), len(group.members)
    if (
        current is not None
        and current.status_at(run.now) == "active"
        and quotes.lines_of(current) == [quotes.quote(record) for record in quoted]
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
    yield from run.send("overviews", command)


def groups_of(records: Sequence[Record], profile: Profile, zone: tzinfo, least: int) -> list[Group]:
    groups: dict[tuple[By, str], Group] = {}
    for record in records:
        day = record.time.astimezone(zone).date().isoformat()
        entries = profile.get(record.id, ())
        persons = [record.speaker, *(entry.about for entry in entries)]
        if record.speaker is None and record.key is None and record.role in (None, "user"):
            persons.append(USER)
        topics = (record.intent, *record.entities, *(entry.topic for entry in entries))
        names: list[tuple[By, str | None]] = [("period", day), ("period", day[:7])]
        names += [("person", name) for name in persons]
        names += [("topic", name) for name in topics if name not in _NO_TOPICS]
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
