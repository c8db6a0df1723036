"""The tenant's policy."""

from fastapi import APIRouter

from mnemolog.schemas.policy import Policy
from mnemolog.service.context import Admin, Wired
from mnemolog.sinks.postgres.acts import record_act

router = APIRouter(prefix="/v1/policy", tags=["Policy"])


@router.get("", response_model_exclude_unset=True)
def get_policy(admin: Admin, context: Wired) -> Policy:
    """What the tenant has set. The rest has its default."""
    return context.stores.policies.get(admin.tenant)


@router.put("", response_model_exclude_unset=True)
def put_policy(policy: Policy, admin: Admin, context: Wired) -> Policy:
    """Replace the policy. Every worker and service follows it from when this answers."""
    context.stores.policies.put(admin.tenant, policy)
    context.limits.follow(admin.tenant, policy.limits)
    record_act(context.stores.database, admin, "policy.set", sections=sorted(policy.model_fields_set))
    return policy
