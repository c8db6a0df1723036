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
def get_policy(
    admin: Admin,
    context: Wired,
    defaults: Annotated[bool, Query(description="Give the fields that have their default too.")] = False,
) -> Policy:
    """What the tenant has set. The rest has its default."""
    policy = context.stores.policies.get(admin.tenant)
    return Policy.model_validate(policy.model_dump(mode="json", by_alias=True)) if defaults else policy


@router.put("", response_model_exclude_unset=True)
def put_policy(
    asked: PolicyUpdate,
    admin: Admin,
    context: Wired,
    replace: Annotated[bool, Query(description="Reset whatever the body does not name.")] = False,
    weaken: Annotated[bool, Query(description="Let a shorter list turn protections off.")] = False,
    dry_run: Annotated[bool, Query(description="Give the `change`, and change nothing.")] = False,
) -> UpdatedPolicy:
    """Change the fields that the body names. Every worker and service follows them from when this answers."""
    stores, change = context.stores, partial(updated, asked=asked, replace=replace, weaken=weaken)
    proposed = change(stores.policies.get(admin.tenant))
    expiring = count_expiring(stores, admin.tenant, proposed)
    policy = proposed if dry_run else stores.policies.update(admin.tenant, change)
    policy.change.expiring, policy.change.expiring_more = expiring.memories, not expiring.is_exact
    if dry_run:
        return policy
    context.limits.follow(admin.tenant, policy.limits)
    changed = [difference.field for difference in policy.change.differences]
    sections = sorted(asked.model_fields_set - {"change"})
    record_act(context.stores.database, admin, "policy.set", sections=sections, changed=changed)
    return policy
