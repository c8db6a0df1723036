"""Judges one chain, entry by entry, and names the place of any damage. No I/O."""

from mnemolog.schemas.integrity import MAX_LISTED, Damage
from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.acts import ActRow
from mnemolog.sinks.postgres.chains import ChainEntry
from mnemolog.sinks.postgres.rows import LogRow
from mnemolog.sinks.postgres.subjects import SubjectRow

_DIGEST = 32
# Telling a moved entry from a changed one tries each at the place of each other.
_MOST_COMPARED = 200


class Links:
    """The hashes alone. Rows come in order of position."""

    def __init__(self, tenant: str, chain: str) -> None:
        self._tenant, self._chain = tenant, chain
        self._found: list[Damage] = []
        self._broken: list[tuple[LogRow | ActRow, bytes]] = []  # each with the hash that stood before it
        self.count, self.last, self.hash = 0, 0, b""

    def add(self, row: LogRow | ActRow) -> bool:
        """False if its hash does not follow from the one before."""
        linked = True
        if row.position > self.last + 1:
            self.report("dropped", self.last + 1, _entries(self.last + 1, row.position - 1) + " gone")
        elif row.link(self.hash) != row.hash:
            linked = False
            if len(self._broken) < MAX_LISTED:
                self._broken.append((row, self.hash))
        self.count, self.last, self.hash = self.count + 1, row.position, row.hash
        return linked

    def report(self, kind: str, position: int | None, detail: str) -> None:
        if len(self._found) < MAX_LISTED:
            where = {"tenant": self._tenant, "chain": self._chain}
            self._found.append(Damage(kind=kind, position=position, detail=detail, **where))

    def damage(self) -> list[Damage]:
        near = self._broken[:_MOST_COMPARED]
        hashes = {each for row, before in near for each in (before, row.hash, row.link(before))}
        for index, (row, _) in enumerate(self._broken):
            if index >= _MOST_COMPARED:
                self.report("changed", row.position, "the entry does not follow from the one before")
            elif any(row.link(before) == row.hash for before in hashes):
                continue  # it is whole: the fault is that of the entry before it
            elif homes := [
                other.position
                for other, _ in near
                if any(row._replace(position=other.position).link(each) == row.hash for each in hashes)
            ]:
                self.report("reordered", row.position, f"the entry here belongs at {homes[0]}")
            else:
                self.report("changed", row.position, "the entry does not match its hash")
        self._broken = []
        return sorted(self._found, key=lambda each: each.position or 0)


class ChainCheck:
    """A subject's chain, with its payloads and changes. `subject` is None if the ledger has erased it."""

    def __init__(self, head: SubjectRow, subject: Subject | None) -> None:
        self.head, self.subject = head, subject
        self.links = Links(head.tenant, head.id)
        # Content that is gone, until a later entry owns up to having redacted it.
        self._payloads_gone: set[int] = set()
        self._changes_gone: dict[int, int] = {}  # seq to position
        self._strays: list[int] = []

    def add(self, place: ChainEntry) -> None:
        row = place.row
        if row is None:
            self._strays.append(place.position)
            return
        self._payloads_gone.difference_update(row.redacted_payloads or ())
        for seq in row.redacted_changes or ():
            self._changes_gone.pop(seq, None)
        if self.links.add(row) and self.subject is not None:
            try:
                self.subject.open(row.outcome, f"outcome/{row.position}")
            except BrokenSeal:
                self.links.report("added", row.position, "the entry was not made with the subject's key")
            else:
                self._check_payload(row, place)
                self._check_changes(row, place)

    def damage(self) -> list[Damage]:
        head, links = self.head, self.links
        if links.last < head.log_position:
            kind = "cut_short" if links.last else "removed"
            links.report(kind, links.last + 1, _entries(links.last + 1, head.log_position) + " gone")
        elif links.last > head.log_position:
            links.report("added", head.log_position + 1, "the chain goes on past the subject's head")
        elif links.hash != head.chain_head:
            links.report("changed", links.last, "the last entry is not the subject's head")
        for position in self._strays:
            if not 0 < position <= head.log_position:
                links.report("added", position, "a payload or a change belongs to no entry")
        if head.fenced_at is not None and self.subject is not None:
            links.report("changed", None, "the subject is fenced, and the ledger has no erasure of it")
        for position in self._payloads_gone:
            links.report("dropped", position, "the payload is gone, and no deletion names it")
        for position in set(self._changes_gone.values()):
            links.report("dropped", position, "a change is emptied, and no deletion names it")
        return links.damage()

    def _check_payload(self, row: LogRow, place: ChainEntry) -> None:
        expected = row.digests[:_DIGEST]
        if place.payload is None:
            if expected != rows.NO_PAYLOAD:
                self._payloads_gone.add(row.position)
        elif place.payload.digest() != expected:
            self.links.report("changed", row.position, "the payload does not match its digest")

    def _check_changes(self, row: LogRow, place: ChainEntry) -> None:
        changes, expected = place.changes, len(row.digests) // _DIGEST - 2
        if len(changes) != expected:
            kind = "dropped" if len(changes) < expected else "added"
            self.links.report(kind, row.position, f"the entry made {expected} change(s), not {len(changes)}")
        elif rows.headers_digest(changes) != row.digests[_DIGEST : 2 * _DIGEST]:
            self.links.report("changed", row.position, "a change's memory, seq, version or action differs")
        else:
            for at, change in enumerate(changes, 2):
                if change.recorded_at != row.recorded_at:
                    self.links.report("changed", row.position, f"the time of change {change.seq} differs")
                elif change.sealed is None:
                    self._changes_gone[change.seq] = row.position
                elif change.digest() != row.digests[at * _DIGEST : (at + 1) * _DIGEST]:
                    detail = (
                        f"version {change.version} of memory {change.memory_id} does not match its digest"
                    )
                    self.links.report("changed", row.position, detail)


def _entries(first: int, last: int) -> str:
    return f"entry {first} is" if first == last else f"entries {first} to {last} are"
