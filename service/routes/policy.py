"""The tenant's policy."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.schemas.policy import Policy
from mnemolog.schemas.policy.update import PolicyUpdate, UpdatedPolicy, updated
from mnemolog.service.context import Admin, Wired
from mnemolog.service.retention import count_expiring
from mnemolog.sinks.postgres.acts import record_act

router = APIRouter(prefix="/v1/policy", tags=["Policy"])


@router.get("", response_model_exclude_unset=True)
def get_policy(admin: Admin, context: Wired) -> Policy:
    """What the tenant has set. The rest has its default."""
    return context.stores.policies.get(admin.tenant)


@router.put("", response_model_exclude_unset=True)
def put_policy(
    asked: PolicyUpdate,
    admin: Admin,
    context: Wired,
    replace: Annotated[bool, Query(description="Reset whatever the body does not name.")] = False,
    weaken: Annotated[bool, Query(description="Let a shorter list turn protections off.")] = False,
) -> UpdatedPolicy:
    """Change the fields that the body names. Every worker and service follows them from when this answers."""
    stores, change = context.stores, partial(updated, asked=asked, replace=replace, weaken=weaken)
    expiring = count_expiring(stores, admin.tenant, change(stores.policies.get(admin.tenant)))
    policy = stores.policies.update(admin.tenant, change)
    policy.change.expiring, policy.change.expiring_more = expiring.memories, not expiring.is_exact
    context.limits.follow(admin.tenant, policy.limits)
    changed = [difference.field for difference in policy.change.differences]
    sections = sorted(asked.model_fields_set - {"change"})
    record_act(context.stores.database, admin, "policy.set", sections=sections, changed=changed)
    return policy
