from datetime import UTC, datetime

import pytest

from mnemolog import Client, NotPermitted


def test_users_sessions_and_the_order_and_count_of_memories(stack, user):
    admin = Client(stack.url, stack.key(user, "boss", "admin"), timeout=30)
    reader = Client(stack.url, stack.key(user, "clerk", "reader"))
    days = [("old", 1), ("new", 5), ("old", 3), ("tied", 5), (None, 9)]
    events = [
        {
            "user_id": "ann",
            "key": f"k{n}",
            "value": n,
            "session_id": id,
            "time": datetime(2026, 1, day, tzinfo=UTC),
        }
        for n, (id, day) in enumerate(days)
    ]
    events += [{"user_id": "ann", "key": "own", "value": 9, "session_id": "private", "visibility": "agent"}]
    events += [{"user_id": id, "key": "k", "value": 1} for id in ("anna", "bob", "gone")]
    admin.send([*events, {"visibility": "tenant", "key": "k", "value": 1}], wait=True)
    admin.erase(user_id="gone", wait=False)

    users = list(admin.users(page_size=1))
    assert sorted((one.user_id, one.memories) for one in users) == [("ann", 6), ("anna", 1), ("bob", 1)]
    assert all(one.last_event_at for one in users)
    assert sorted(one.user_id for one in admin.users(prefix="ann")) == ["ann", "anna"]
    act = next(entry for entry in admin.audit(kind="act") if entry.op == "users.list")
    assert act.details == {"users": 2, "by_prefix": True}
    with pytest.raises(NotPermitted):
        list(reader.users())

    sessions = reader.sessions(user_id="ann", page_size=1)
    assert [(one.session_id, one.memories, one.first_at.day, one.last_at.day) for one in sessions] == [
        ("tied", 1, 5, 5),
        ("new", 1, 5, 5),
        ("old", 2, 1, 3),
    ]
    assert list(reader.sessions(user_id="gone")) == []
    limited = Client(stack.url, admin.create_key("phone", user_id="bob").key)
    with pytest.raises(NotPermitted):
        list(limited.sessions(user_id="ann"))

    asked = {"user_id": "ann", "order": "newest", "limit": 3, "count": True}
    first = reader.memories(**asked)
    second = reader.memories(**asked, cursor=first.next_cursor)
    assert [memory.value for memory in first.memories + second.memories] == [4, 3, 2, 1, 0]
    assert (first.total, second.total, second.next_cursor) == (5, 5, None)
    assert [memory.value for memory in reader.memories(**asked, key="k2").memories] == [2]
    assert reader.memories(user_id="ann").total is None
