"""Reads what the stores hold, once the faults are over."""

from mnemolog.sinks.postgres.memories import scan_memories
from tests.chaos.history import Ending, Stored
from tests.integration.harness import eventually

TABLES = ("payloads", "changes", "memories", "vectors", "reads")


def read_ending(stack, wiring, tenant, workload):
    client, ending = workload.client, Ending()
    client.timeout = 120

    def unpurged():
        return [user for user, (_, id) in workload.erased.items() if client.erasure(id).status != "purged"]

    def healed():
        assert (status := stack.status()).get("healthy"), status
        return True

    eventually(healed, 300)
    stack.settle(900)
    try:
        eventually(lambda: not unpurged(), 180)
    except AssertionError:
        ending.unpurged = unpurged()
    space = wiring.spaces.active().id
    for user in {call.user for call in workload.calls}:
        for memory in client.iter_memories(user_id=user):
            if memory.key is not None:
                versions = [(each.version, each.value) for each in client.history(memory.id)]
                ending.memories[user, memory.key] = Stored(versions, memory.reinforcements)
        if subject := wiring.keyring.subjects.find(tenant, user):
            with wiring.database.connection() as connection:
                records = [record for page in scan_memories(connection, subject, None) for record in page]
            held = {
                number: version
                for number, (version, _) in wiring.vector_index.versions(space, subject.id).items()
            }
            if held != {record.number: record.version for record in records if record.wants_vector}:
                ending.diverged.append(user)
    with wiring.database.connection() as connection:
        for user, (subject, _) in workload.erased.items():
            counts = (
                connection.execute(f"SELECT count(*) FROM {t} WHERE subject = %s", [subject]) for t in TABLES
            )
            in_postgres = sum(count.fetchone()[0] for count in counts)
            ending.remnants[user] = in_postgres + len(wiring.vector_index.versions(space, subject))
    ending.damage = [str(damage) for damage in client.verify().damage]
    # Poison belongs to no tenant, so this tenant should have none.
    ending.dead_letters = [f"{letter.cause}: {letter.detail}" for letter in client.dead_letters()]
    return ending
