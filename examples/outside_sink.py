"""A store of your own keeps a copy of the memories, and an erasure waits until it has deleted its rows.

mnemolog up --detach
python examples/outside_sink.py
"""

import sqlite3
import uuid

from mnemolog import Client, Order, Sink

run = uuid.uuid4().hex[:8]
name, alice, bob = f"warehouse-{run}", f"alice-{run}", f"bob-{run}"

warehouse = sqlite3.connect(":memory:")
warehouse.executescript(
    """CREATE TABLE copies (subject, id, user_id, text, PRIMARY KEY (subject, id));
       CREATE TABLE place (cursor); INSERT INTO place VALUES (NULL)"""
)

# Registering needs an admin's key. The sink itself needs only the role `compliance`.
memory = Client()
private_key, public_key = Sink.new_keys()
memory.register_sink(name, public_key)


def follow():
    """The cursor is stored in the transaction of its changes, so a crash loses none."""
    more = True
    while more:
        [(cursor,)] = warehouse.execute("SELECT cursor FROM place")
        page = memory.changes(cursor)
        with warehouse:
            for change in page.changes:
                place = (change.subject, change.memory_id)
                if change.type == "memory":
                    row = (*place, change.memory.user_id, change.memory.text)
                    warehouse.execute("INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?)", row)
                elif change.type == "deleted":
                    warehouse.execute("DELETE FROM copies WHERE subject = ? AND id = ?", place)
                elif change.type == "erased":
                    warehouse.execute("DELETE FROM copies WHERE subject = ?", (change.subject,))
            warehouse.execute("UPDATE place SET cursor = ?", (page.next_cursor,))
        more = page.more


def delete(order: Order) -> int:
    """Only this sink's key opens the order. A store that knows no subjects goes by `order.user_id`."""
    with warehouse:
        return warehouse.execute("DELETE FROM copies WHERE subject = ?", (order.subject,)).rowcount


def report(when):
    counts = [
        warehouse.execute("SELECT count(*) FROM copies WHERE user_id = ?", (u,)).fetchone()
        for u in (alice, bob)
    ]
    print(f"{when}: the warehouse has {counts[0][0]} rows of Alice's and {counts[1][0]} of Bob's")


try:
    for user, key, value in (
        (alice, "allergy", "penicillin"),
        (alice, "city", "上海"),
        (bob, "city", "Oslo"),
    ):
        memory.remember(user_id=user, key=key, value=value)
    follow()
    report("Before")

    erasure = memory.erase(user_id=alice, wait=False)
    with Sink(name, private_key, memory) as sink:
        # A service would call `sink.run(delete)`, for good.
        while erasure.status != "purged":
            sink.poll(delete, timeout=0.2)
            erasure = memory.erasure(erasure.id)

    print("Erasure:", erasure.status)
    [receipt] = [receipt for receipt in erasure.certificate.receipts if receipt.sink == name]
    print(f"The warehouse's receipt: {receipt.count} row(s) deleted")
    follow()
    report("After")
finally:
    memory.remove_sink(name)
