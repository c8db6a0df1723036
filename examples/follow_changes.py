"""Lists a tenant's users and sessions, then keeps a copy of its memories as they change.

mnemolog up --detach
python examples/follow_changes.py
"""

import uuid

from mnemolog import Client

memory, user = Client(), f"sailor-{uuid.uuid4().hex[:8]}"
memory.remember(user_id=user, session_id="monday", key="boat", value="dinghy")
memory.remember(user_id=user, session_id="tuesday", key="harbour", value="Ostend")

print("Users:", [found.user_id for found in memory.users(prefix=user)])
print("Sessions:", [session.session_id for session in memory.sessions(user_id=user)])
page = memory.memories(user_id=user, order="newest", count=True, limit=1)
print(f"Newest of {page.total}: {page.memories[0].key}")

copy = {}
for change in memory.follow():  # store change.cursor with the copy, and pass it here to resume
    if change.type == "erased":
        if copy.pop(change.subject, None):
            print("Erased; the copy now has", len(copy), "users")
            break
    elif change.type == "deleted":
        copy.get(change.subject, {}).pop(change.memory_id, None)
    elif change.memory.user_id == user:
        copy.setdefault(change.subject, {})[change.memory_id] = change.memory
        print("Copied:", change.memory.key, "=", change.memory.value)
        if change.memory.key == "harbour":
            memory.erase(user_id=user)
