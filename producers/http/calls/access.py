"""API keys, and the review queue."""

from collections.abc import Sequence

from mnemolog.producers.http.base import ClientBase
from mnemolog.producers.http.plan import Pages, Plan, Send, call, paged, segment
from mnemolog.schemas.access import Key, Keys, NewKey, Role
from mnemolog.schemas.fields import Source
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.review import Review, Reviews


class AccessCalls(ClientBase):
    @call
    def me(self) -> Plan[Key]:
        """This client's own key: its tenant, agent and rights."""
        return (yield Send("GET", "/v1/me")).read(Key)

    @call
    def create_key(
        self,
        agent: str,
        *,
        role: Role = "writer",
        trust: Source | None = None,
        groups: Sequence[str] = (),
        user_id: str | None = None,
    ) -> Plan[NewKey]:
        """Make a key for this tenant. Its `key` cannot be read again."""
        named = [groups] if isinstance(groups, str) else list(groups)
        body = {"agent": agent, "role": role, "trust": trust, "groups": named, "user_id": user_id}
        return (yield Send("POST", "/v1/keys", body=body, repeatable=False)).read(NewKey)

    @call
    def keys(self) -> Plan[list[Key]]:
        """The tenant's keys, revoked or not, the oldest first."""
        return (yield Send("GET", "/v1/keys")).read(Keys).keys

    @call
    def key(self, id: str) -> Plan[Key]:
        """One of the tenant's keys."""
        return (yield Send("GET", f"/v1/keys/{segment(id)}")).read(Key)

    @call
    def rotate_key(self, id: str, *, keep_old: bool = False) -> Plan[NewKey]:
        """Make a key with the same rights. The old one is revoked, unless `keep_old`."""
        path, body = f"/v1/keys/{segment(id)}/rotate", {"keep_old": keep_old}
        return (yield Send("POST", path, body=body, repeatable=False, timeout=self.timeout + 5)).read(NewKey)

    @call
    def revoke_key(self, id: str) -> Plan[Key]:
        """End a key, and the write keys of the producers that use it."""
        return (yield Send("DELETE", f"/v1/keys/{segment(id)}", timeout=self.timeout + 5)).read(Key)

    @paged
    def reviews(
        self, *, user_id: str | None = None, status: str | None = None, agent: str | None = None
    ) -> Pages[Review]:
        """The pending and quarantined memories, the oldest first."""

        def fetch(cursor: str | None) -> Plan[tuple[Sequence[Review], str | None]]:
            query = {"user_id": user_id, "status": status, "agent": agent, "cursor": cursor}
            found = (yield Send("GET", "/v1/reviews", query)).read(Reviews)
            return found.reviews, found.next_cursor

        return fetch

    @call
    def review(self, id: str) -> Plan[Review]:
        """One memory that waits, with all that its approval would change."""
        return (yield Send("GET", f"/v1/reviews/{segment(id)}")).read(Review)

    @call
    def approve(self, id: str, *, expected: str | None = None) -> Plan[Outcome]:
        """Apply a held memory. The outcome names the memory that holds it from now on.

        With the review's `approval.digest` as `expected`, other effects than those raise `VersionConflict`.
        """
        path = f"/v1/reviews/{segment(id)}/approve"
        return (yield Send("POST", path, {"expected": expected}, repeatable=False)).read(Outcome)

    @call
    def reject(self, id: str) -> Plan[Outcome]:
        """Delete a held memory."""
        return (yield Send("POST", f"/v1/reviews/{segment(id)}/reject", repeatable=False)).read(Outcome)
