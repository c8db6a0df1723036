"""A user's profile."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query

from mnemolog.perception.guard.verdicts import is_withheld
from mnemolog.recall.profile import Entry, current_entries
from mnemolog.recall.profile_fields import filled_fields
from mnemolog.schemas.profile import Profile, ProfileQuery
from mnemolog.service.context import Reader, Wired
from mnemolog.sinks.postgres.findings import read_by_ids, read_lasting

router = APIRouter(prefix="/v1", tags=["Memories"])


@router.get("/profile")
def get_profile(query: Annotated[ProfileQuery, Query()], reader: Reader, context: Wired) -> Profile:
    """What is currently known of a user: checked facts, and lasting statements in their own words."""
    stores, start = context.stores, int(query.cursor or 0)
    policy, end = stores.policies.get(reader.tenant), start + query.limit
    entries: list[Entry] = []
    if subject := stores.keyring.subjects.find(reader.tenant, query.user_id):
        with stores.database.connection() as connection:
            current = current_entries(
                read_lasting(connection, subject, reader.audiences),
                lambda ids: read_by_ids(connection, subject, ids),
                query.user_id,
                stores.policies.now(reader.tenant),
            )
            shown = (one for one in current if not is_withheld(one.record, policy.guard))
            entries = list(shown if policy.profile.fields else islice(shown, end + 1))
    page, (fields, used) = entries[start:end], filled_fields(policy.profile.fields, entries)
    seen = {one.record.id: one.record.version for one in (*page, *used)}
    context.audit.saw_versions(reader, "profile", ((query.user_id, *each) for each in seen.items()))
    return Profile(
        entries=[one.public() for one in page],
        fields=fields,
        next_cursor=str(end) if len(entries) > end else None,
    )
