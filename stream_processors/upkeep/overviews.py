"""Looks over all of a user's memories: to keep the overviews, and to propose facts from repeated episodes."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple

from mnemolog.memory.commands.overviews import RefreshDerived, WriteOverview
from mnemolog.memory.upkeep import derived, quotes
from mnemolog.schemas.record import FINDING, OVERVIEW, Record
from mnemolog.stream_processors.upkeep.consolidation import propose_patterns
from mnemolog.stream_processors.upkeep.run import Steps, UpkeepRun

LATEST_MEMORIES = 10_000
LINES = 5
DETAILS = 50
MOST_NAMES = 20  # of persons, and of topics
# Intent tags that tell how a thing was said, and not what it is about.
_SPEECH_ACTS = ("statement", "question", "request")

By = Literal["person", "period", "topic"]


class Group(NamedTuple):
    by: By
    name: str
    members: list[Record]  # oldest first


def survey(run: UpkeepRun) -> Steps:
    policy = run.policy.consolidation
    records: list[Record] = []
    if policy.overviews or policy.patterns:
        records = yield from _latest(run)
    if policy.patterns:
        yield from propose_patterns(run, records)
    yield from _keep_overviews(run, records if policy.overviews else [])


def _latest(run: UpkeepRun) -> Generator[None, None, list[Record]]:
    now, records = run.now, []
    for page in run.memories.pages("active"):
        records += [
            record
            for record in page
            if record.status_at(now) == "active"
            and record.kind != "working"
            and record.readings is None
            and record.role != "system"
            and record.intent != FINDING
            and (record.repeat_key == derived.DISTILLED or not derived.is_derived(record))
        ]
        yield
        if len(records) >= LATEST_MEMORIES:
            break
    return sorted(records, key=lambda record: (record.time, record.number))


def _keep_overviews(run: UpkeepRun, records: Sequence[Record]) -> Steps:
    existing = {(each.scope, each.key): each for each in run.memories.derived([OVERVIEW], ["active"])}
    audiences: defaultdict[derived.Audience, list[Record]] = defaultdict(list)
    for record in records:
        audiences[derived.audience(record)].append(record)
    # Each audience by itself, so that what one may not see does not even sway the choice of lines.
    for seen in audiences.values():
        candidates = {}
        for place, record in enumerate(seen):
            candidates[record.id] = quotes.candidate(record)
            if place % 500 == 499:
                yield
        rare = quotes.rarity(list(candidates.values()))
        for by, name, members in _groups(seen, run.zone, run.policy.consolidation.details):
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


def _groups(records: Sequence[Record], zone: tzinfo, least: int) -> list[Group]:
    groups: dict[tuple[By, str], Group] = {}
    for record in records:
        day = record.time.astimezone(zone).date().isoformat()
        person = record.fact.subject if record.fact else record.speaker
        if person is None and record.key is None and record.role in (None, "user"):
            person = "user"
        names: list[tuple[By, str | None]] = [("period", day), ("period", day[:7]), ("person", person)]
        names += [("topic", name) for name in (record.intent, *record.entities) if name not in _SPEECH_ACTS]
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
