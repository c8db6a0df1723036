"""Who an MCP request acts as: a client with the caller's key, and the one user that it may be bound to."""

from dataclasses import dataclass

from mnemolog.producers.http.client import AsyncClient
from mnemolog.schemas.errors import InvalidRequest, NotPermitted
from mnemolog.schemas.fields import Id, Request, parse

# The arguments that every tool has, unless the server is bound.
OWNER_ARGUMENTS = {
    "user_id": {"type": "string", "description": "Whose memory this is. Give this or project."},
    "project": {"type": "string", "description": "A project's name, for its memory in place of a user's."},
}


class _Owner(Request):
    user_id: Id | None
    project: Id | None


def owner_of(user_id: object, project: object) -> str | None:
    """A project's memories are those of the user `project:NAME`."""
    owner = parse(_Owner, {"user_id": user_id, "project": project})
    if owner.user_id and owner.project:
        raise InvalidRequest("give a user or a project, and not both")
    return f"project:{owner.project}" if owner.project else owner.user_id


@dataclass(frozen=True, slots=True)
class Caller:
    client: AsyncClient
    bound_to: str | None = None
    writes: bool = True  # only decides which tools are listed; the routes do the refusing

    @classmethod
    async def identify(cls, client: AsyncClient, user_id: str | None, *, any_user: bool) -> "Caller":
        """Checks the key. `user_id` is the user that the server is bound to, if any."""
        key = await client.me()
        if user_id is not None and key.user_id not in (None, user_id):
            raise NotPermitted("This key is limited to another user.")
        bound_to = key.user_id if user_id is None else user_id
        if bound_to is None and not (any_user or key.one_user):
            raise InvalidRequest(
                "Say whose memory this is: with --user or --project, or in a URL with ?user_id= or "
                "?project=. To let the model name any user of the tenant, pass --any-user or ?any_user=true."
            )
        return cls(client, bound_to, key.role not in ("reader", "compliance"))

    def user(self, named: str | None) -> str:
        if self.bound_to is None:
            if named is None:
                raise InvalidRequest("user_id: give it or project, since this server is not bound to one")
            return named
        if named not in (None, self.bound_to):
            raise NotPermitted("user_id: this server is bound to another user; leave it out")
        return self.bound_to
