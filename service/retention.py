"""Tells how much of what is stored a new policy's lifetimes end at once."""

from typing import NamedTuple

from mnemolog.memory.lifetimes import shortest_limit, with_expiry
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import FINDING, OVERVIEW
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.upkeep import stored_before
from mnemolog.sinks.stores import Stores

# Each is unsealed, so the answer takes about a second at most.
_MOST_READ = 50_000


class Expiring(NamedTuple):
    memories: int
    is_exact: bool  # if not, there are more


def count_expiring(stores: Stores, tenant: str, policy: Policy) -> Expiring:
    """Call it before the policy is stored: upkeep then starts to expire them."""
    now, current = stores.policies.now(tenant), stores.policies.get(tenant).perception
    limit, wanted = shortest_limit(policy.perception), policy.perception
    same = all(
        getattr(current, name) == getattr(wanted, name) for name in ("lifetimes", "types", "plain_turns")
    )
    if limit is None or same:
        return Expiring(0, True)
    with stores.database.connection() as connection:
        found = stored_before(connection, tenant, now - limit, now, _MOST_READ)
    subjects = {id: stores.keyring.subjects.by_id(id) for id in {row[0] for row in found}}
    records = (rows.open_record(subject, *row) for id, *row in found if (subject := subjects[id]))
    ends = (with_expiry(one, policy).expires_at for one in records if one.intent not in (FINDING, OVERVIEW))
    return Expiring(sum(end is not None and end <= now for end in ends), len(found) < _MOST_READ)
