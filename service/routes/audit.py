"""The audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.compliance.audit.trail import read_trail
from mnemolog.schemas.audit import AuditPage, AuditQuery
from mnemolog.service.context import Auditor, Wired
from mnemolog.sinks.postgres.acts import record_act

router = APIRouter(prefix="/v1", tags=["Audit"])


@router.get("/audit")
def audit(query: Annotated[AuditQuery, Query()], auditor: Auditor, context: Wired) -> AuditPage:
    """Reads, changes and operators' acts, newest first. Asking is itself an act."""
    page, subject = read_trail(context.stores, auditor.tenant, query)
    asked = query.model_dump(exclude={"user_id", "limit", "cursor"}, exclude_none=True)
    record_act(
        context.stores.database, auditor, "audit.read", subject=subject, count=len(page.entries), **asked
    )
    return page
