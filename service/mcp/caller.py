"""Who an MCP request acts as: a client with the caller's key, and the one user that it may be bound to."""

from dataclasses import dataclass

from mnemolog.producers.http.client import AsyncClient
from mnemolog.schemas.errors import InvalidRequest, NotFound, NotPermitted
from mnemolog.schemas.memory import Memory


@dataclass(frozen=True, slots=True)
class Caller:
    client: AsyncClient
    bound_to: str | None = None
    writes: bool = True  # only decides which tools are listed; the routes do the refusing

    @classmethod
    async def identify(cls, client: AsyncClient, user_id: str | None) -> "Caller":
        """Checks the key. `user_id` is the user that the server is bound to, if any."""
        key = await client.me()
        if user_id is not None and key.user_id not in (None, user_id):
            raise NotPermitted("This key is limited to another user.")
        bound_to = key.user_id if user_id is None else user_id
        return cls(client, bound_to, key.role not in ("reader", "compliance"))

    def user(self, named: str | None) -> str:
        if self.bound_to is None:
            if named is None:
                raise InvalidRequest("user_id: is required, since this server is not bound to one user")
            return named
        if named not in (None, self.bound_to):
            raise NotPermitted("user_id: this server is bound to another user; leave it out")
        return self.bound_to

    async def memory(self, id: str, user_id: str) -> Memory:
        """An id alone would reach any user's memory that the key may see."""
        memory = await self.client.get(id)
        if memory.user_id != user_id:
            raise NotFound("There is no such memory.")
        return memory
