"""What the routes are given: the wired parts, and the caller."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from mnemolog.compliance.audit.read_audit import ReadAudit
from mnemolog.recall.engine import Recall
from mnemolog.schemas.access import ABILITIES, Ability, Credential
from mnemolog.schemas.erasure import Terms
from mnemolog.schemas.errors import NotPermitted
from mnemolog.schemas.lease import KafkaLogin
from mnemolog.service.gauges import Gauges
from mnemolog.service.health import Health
from mnemolog.service.limits import Limits
from mnemolog.service.shared import Shared
from mnemolog.service.writes import Writes
from mnemolog.sinks.archive import Archive
from mnemolog.sinks.cache.session_state import SessionStateCache
from mnemolog.sinks.cache.turns import TurnCache
from mnemolog.sinks.milvus import VectorIndex
from mnemolog.sinks.stores import Stores


@dataclass(frozen=True, slots=True)
class Context:
    stores: Stores
    writes: Writes
    recall: Recall
    audit: ReadAudit
    session_state: SessionStateCache
    turns: TurnCache
    index: VectorIndex
    health: Health
    gauges: Gauges
    archive: Archive
    limits: Limits
    shared: Shared
    terms: Terms
    kafka_servers: str  # what producers are told
    agent_login: KafkaLogin | None
    compliance_login: KafkaLogin | None


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


def _requiring(ability: Ability) -> Callable[[Request], Awaitable[Credential]]:
    roles = " or ".join(role for role, abilities in ABILITIES.items() if ability in abilities)

    async def caller(request: Request) -> Credential:
        credential: Credential = request.state.credential
        if not credential.may(ability):
            raise NotPermitted(f"This needs a key with the role {roles}; this one's is {credential.role}.")
        return credential

    caller.__name__ = f"may_{ability}"
    return caller


Wired = Annotated[Context, Depends(_context)]
Reader = Annotated[Credential, Depends(_requiring("read"))]
Writer = Annotated[Credential, Depends(_requiring("write"))]
Eraser = Annotated[Credential, Depends(_requiring("erase"))]
Auditor = Annotated[Credential, Depends(_requiring("audit"))]
Admin = Annotated[Credential, Depends(_requiring("administer"))]
