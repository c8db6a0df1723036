"""A person asks to be forgotten. Every store answers with a receipt, and old data cannot bring them back.

mnemolog up --detach
python examples/compliance_deletion.py
"""

import uuid
from datetime import UTC, datetime, timedelta

from mnemolog import Client

run = uuid.uuid4().hex[:8]
leaving, staying, ticket = f"alice-{run}", f"bob-{run}", f"ticket-{run}"
yesterday = datetime.now(UTC) - timedelta(days=1)
chats = [
    {"user_id": leaving, "text": "I am allergic to penicillin", "time": yesterday},
    {"user_id": leaving, "text": "我住在上海", "time": yesterday},
    {"user_id": staying, "text": "I am allergic to peanuts", "time": yesterday},
]

# The local stack's key is an admin's. In production, erase with a key of the role `compliance`.
memory = Client()
memory.send(chats, wait=True)


def report(when):
    for name, user in (("Alice", leaving), ("Bob", staying)):
        print(f"{when}: {name} has {len(list(memory.iter_memories(user_id=user)))} memories")


report("Before")

# The reference makes a repeat harmless, and finds the erasure later without naming the person.
erasure = memory.erase(user_id=leaving, reference=ticket)
print("Erasure:", erasure.status)
for receipt in memory.erasure(reference=ticket).receipts:
    print(f"  receipt from {receipt.sink}: {receipt.count} row(s) deleted")

# Somebody imports the old chats again.
print("Sent again:", [outcome.status for outcome in memory.send(chats[:2], wait=True)])
report("After")
