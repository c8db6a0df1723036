"""Export and import of all that is held about a person, and the feed of changes."""

from collections.abc import Iterable

import orjson

from mnemolog.producers.calls.group import Group
from mnemolog.producers.exports import read_export, require_whole
from mnemolog.producers.plan import Plan, Send, call
from mnemolog.schemas.portability import Changes, Imported


class PortabilityCalls(Group):
    @call
    def export(self, *, user_id: str, timeout: float = 600.0) -> Plan[bytes]:
        """All that is held about a user, with its history and who read it, as JSON Lines."""
        reply = yield Send("GET", "/v1/export", {"user_id": user_id}, timeout=timeout)
        return require_whole(reply.content)

    @call
    def import_export(
        self, export: bytes | Iterable[bytes], *, user_id: str | None = None, timeout: float = 600.0
    ) -> Plan[Imported]:
        """Load an export (its bytes, or a file open for them) into a user who has no memories.

        All of it takes effect or none, and a repeat is harmless. `user_id` defaults to the export's.
        """
        header, parts = read_export(export)
        imported, user_id = Imported(status="imported"), header.user_id if user_id is None else user_id
        for part, (lines, last) in enumerate(parts):
            if header.user_id is None:
                continue
            fields = {"user_id": user_id, "id": header.id, "part": part, "last": last}
            body = orjson.dumps(fields | {"lines": [orjson.Fragment(line) for line in lines]})
            imported = (yield Send("POST", "/v1/imports", body=body, timeout=timeout)).read(Imported)
            if imported.status == "repeated":
                break
        return imported

    @call
    def changes(self, cursor: str | None = None, *, limit: int = 200) -> Plan[Changes]:
        """The tenant's memories that changed after a cursor, and its deletions. With none it gives all."""
        return (yield Send("GET", "/v1/changes", {"cursor": cursor, "limit": limit})).read(Changes)
