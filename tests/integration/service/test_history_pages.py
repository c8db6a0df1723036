from datetime import UTC, datetime, timedelta

from tests.integration.tenancy import Tenant

START = datetime(2026, 1, 1, tzinfo=UTC)


def test_a_long_history_is_the_same_whole_and_in_pages(stack, user):
    # Every seventh is late, as is the last, so the value that stands is not in the last version.
    late = [number % 7 == 6 or number == 209 for number in range(210)]
    events = [
        {"user_id": user, "key": "k", "value": n, "time": START + timedelta(hours=n - 1000 * is_late)}
        for n, is_late in enumerate(late)
    ]
    with Tenant(stack) as tenant:
        [id] = {outcome.memory_id for outcome in tenant.admin.send(events, wait=True)}

        def get(**query):
            return tenant.call(tenant.admin_key, "GET", f"/v1/memories/{id}/history", params=query)

        whole = get().json()
        assert [(each["version"], each["value"]) for each in whole["versions"]] == [
            (n + 1, n) for n in range(210)
        ]
        assert [each["action"] == "backfilled" for each in whole["versions"]] == late
        assert [each["value"] for each in whole["versions"] if each["status"] == "active"] == [208]
        [entry] = tenant.admin.audit(kind="read")
        assert len(entry.memories) == 210

        pages = [get(limit=69).json()]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(get(limit=69, cursor=cursor).json())
        assert [len(page["versions"]) for page in pages] == [69, 69, 69, 3]
        assert [each for page in pages for each in page["versions"]] == whole["versions"]
        assert [each.value for each in tenant.admin.history(id)] == list(range(210))
        assert get(cursor=211).json() == {"versions": [], "next_cursor": None}
        assert {get(limit=1001).status_code, get(cursor=0).status_code} == {422}
