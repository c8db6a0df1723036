"""What the learned reader found in one turn. The command holds places and ids, and no words."""

import zlib
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from mnemolog.memory.commands.command import Command
from mnemolog.memory.copies import with_few_copies
from mnemolog.memory.draft import with_support
from mnemolog.memory.lifetimes import lifetime_of
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep.derived import NOTHING_NEW, SOURCES_GONE, audience, next_version
from mnemolog.perception.perceive import claims_of_turn
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST, Name, Request, Share
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import FINDING, Change, Record

MAX_FINDINGS = 16  # of one turn
READER = "reader"
_IMPORTANCE = 0.7


def finding_key(turn_id: str, ordinal: int) -> str:
    return f"{FINDING}/{turn_id}/{ordinal}"


def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


class Quotation(Request):
    start: int
    end: int
    about: Name
    topic: Name
    confidence: Share


class StoreFindings(Command):
    """Each quotation becomes a memory with its turn's trust, audience, time and lifetime."""

    op = "findings"

    turn_id: HexId
    session_id: str | None
    by_user: bool  # whether the turn's speaker is the user, which decides the keys of its facts
    text_checksum: int  # of the text that was read
    quotations: Annotated[tuple[Quotation, ...], Field(max_length=MAX_FINDINGS)] = ()
    corrects: tuple[HexId, ...] = ()  # earlier turns
    follows: tuple[HexId, ...] = ()  # likewise
    replaces: tuple[str, ...] = ()  # the keys of earlier findings

    @property
    def session(self) -> str | None:
        return self.session_id

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update((self.turn_id, *self.corrects, *self.follows))
        reads.keys.update(self.replaces)
        reads.keys.update(finding_key(self.turn_id, ordinal) for ordinal in range(len(self.quotations)))

    def decide(self, state: State, context: EventContext) -> Decision:
        turn = state.by_id(self.turn_id)
        # A superseded turn gets its findings too, since deleting its successor brings it back.
        if turn is None or turn.status_at(context.now) not in ("active", "superseded"):
            return SOURCES_GONE
        if checksum(turn.text) != self.text_checksum:
            return SOURCES_GONE
        findings = with_few_copies(self._findings(turn, state, context), turn.event_id, turn.metadata)
        changes = [*findings, *self._links(turn, state)]
        return Decision("applied", tuple(changes), rule=READER) if changes else NOTHING_NEW

    def _findings(self, turn: Record, state: State, context: EventContext) -> list[Change]:
        changes, number = [], state.last_number
        for ordinal, quotation in enumerate(self.quotations):
            key, text = finding_key(turn.id, ordinal), turn.text[quotation.start : quotation.end]
            current = state.by_key(turn.scope, key)
            if current is not None and current.text == text and current.status == "active":
                continue
            number += current is None
            claims = claims_of_turn(turn, text, context.policy, is_user=self.by_user)
            record = Record(
                id=context.memory_id(ordinal),
                number=number,
                version=1,
                kind="semantic",
                text=text,
                key=key,
                topic=quotation.topic,
                about=quotation.about,
                depends_on=tuple(
                    claim.key for claim in claims if claim.value is not None and not claim.retracts
                ),
                intent=FINDING,
                repeat_key=FINDING,
                rule=READER,
                confidence=round(quotation.confidence * turn.confidence, 3),
                importance=_IMPORTANCE,
                origins=(turn.id,),
                event_id=turn.event_id,
                sources=(turn.event_id,),
                source=turn.source,
                inferred=turn.inferred,
                approved_by=turn.approved_by,
                metadata=turn.metadata,
                metadata_in=turn.metadata_in,
                visibility=turn.visibility,
                shared_with=turn.shared_with,
                agent_id=turn.agent_id,
                session_id=turn.session_id,
                role=turn.role,
                speaker=turn.speaker,
                time=turn.time,
                created_at=context.now,
                updated_at=context.now,
                **lifetime_of(turn),
            )
            changes.append(next_version(current, record))
        return changes

    def _links(self, turn: Record, state: State) -> list[Change]:
        """These leave `updated_at` alone, since a session's recent turns are ordered by it."""

        def known(ids: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(one.id for one in map(state.by_id, ids) if one and may_replace(turn, one))

        corrects = known(self.corrects)
        linked = replace(
            turn,
            corrects=with_support(turn.corrects, corrects),
            links=with_support(turn.links, corrects),
            follows=with_support(turn.follows, known(self.follows)),
        )
        changes = [] if linked == turn else [Change("amended", linked)]
        for key in dict.fromkeys(self.replaces):
            finding = state.by_key(turn.scope, key)
            if finding is not None and may_replace(turn, finding) and turn.id not in finding.links:
                changes.append(
                    Change("amended", replace(finding, links=with_support(finding.links, (turn.id,))))
                )
        return changes


def may_replace(later: Record, earlier: Record) -> bool:
    """Only the same speaker's later words, before the same audience, and from a source as trusted."""
    return (
        later.id not in (earlier.id, *earlier.origins)
        and earlier.time <= later.time
        and (earlier.role or "user", earlier.speaker) == (later.role or "user", later.speaker)
        and audience(earlier) == audience(later)
        and TRUST[earlier.source] <= TRUST[later.source]
    )
