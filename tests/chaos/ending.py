"""Reads what the stores hold, once the faults are over."""

import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta

import valkey

from mnemolog.infra.wiring import build_cache
from mnemolog.schemas.record import FINDING, VERSION_ACTIONS
from mnemolog.sinks.cache.turns import LIFETIME_SECONDS
from mnemolog.sinks.postgres.memories import scan_memories
from mnemolog.sinks.postgres.rows import open_record
from mnemolog.sinks.postgres.search import read_live_sessions
from tests.chaos.history import Ending, Said, Stored
from tests.chaos.needles import Needles
from tests.chaos.workload import SESSION
from tests.integration.auditing import superuser
from tests.integration.compliance.erasure.scanning import Scanner, forms
from tests.integration.harness import eventually

# The tables that have a subject's content, sealed or hashed. The chains' rows stay, by design.
CONTENT = """
    SELECT relname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND relname NOT IN ('log', 'acts')
    GROUP BY 1 HAVING bool_or(attname = 'subject') AND bool_or(atttypid = 'bytea'::regtype)
"""
ASKED_THROUGH_THE_API = 10
_BYTES_AT_ONCE = 1 << 22


def lasting(look, patience):
    """What `look` still gives once the stack has had this long to put it right."""
    deadline = time.monotonic() + patience
    while (found := look()) and time.monotonic() < deadline:
        time.sleep(0.25)
    return found or []


def patient_cache(wiring):
    """Without the short time limit of a recall, and it repairs nothing."""
    cache = build_cache(wiring)
    cache.client = valkey.from_url(wiring.settings.valkey.url.get_secret_value(), socket_timeout=60)
    cache.discard = lambda _: None
    return closing(cache)


class Inspection:
    def __init__(self, stack, wiring, tenant, workload, patience):
        self._stack, self._wiring, self._workload, self._patience = stack, wiring, workload, patience
        self._client, self._tenant, self._ending = workload.client, tenant, Ending()

    def read(self, log):
        self._client.timeout = 300
        self._workload.insist(lambda: self._wiring.stores.undecided() >= 0)  # on connections that are alive
        for step in (self._settle, self._read_users, self._compare_cache, self._verify, self._seek_erased):
            log(step.__name__.replace("_", " ").strip())
            step()
        return self._ending

    def _saw(self, kind, places):
        self._ending.seen += [(kind, place) for place in places]

    def _settle(self):
        """A backlog may take as long as it needs, as long as it moves."""
        erased = self._workload.erased
        waiting = set(erased)

        def unpurged():
            waiting.difference_update(
                [u for u in waiting if self._client.erasure(erased[u].erasure).status == "purged"]
            )
            return sorted(waiting)

        least, moved_at = {}, time.monotonic()
        while (status := self._stack.status()).get("pending") != {"events": 0, "vectors": 0} or status[
            "cause"
        ]:
            pending = status.get("pending", {})
            if any(count is not None and count != least.get(work) for work, count in pending.items()):
                least, moved_at = pending, time.monotonic()
            if time.monotonic() - moved_at > self._patience:
                self._saw("not healed", [status])
                break
            time.sleep(0.5)
        self._saw("unpurged", lasting(unpurged, self._patience))

    def _read_users(self):
        """From Postgres, since the API would take a call for each memory. It must agree for a few users."""
        wiring, users = self._wiring, sorted({call.user for call in self._workload.calls})
        talkers = {call.user for call in self._workload.calls if call.kind == "say"}
        for user in users:
            if subject := wiring.keyring.subjects.find(self._tenant, user):
                (self._read_turns if user in talkers else self._read_keys)(subject)
                self._compare_milvus(subject)
        for user in sorted(set(users) - talkers)[:: max(1, len(users) // ASKED_THROUGH_THE_API)]:
            given = {
                memory.key: [(each.version, each.value) for each in self._client.history(memory.id)]
                for memory in self._client.iter_memories(user_id=user)
                if _is_written(memory)
            }
            if given != {
                key: s.versions for (owner, key), s in self._ending.memories.items() if owner == user
            }:
                self._saw("misread", [user])

    def _records(self, subject):
        with self._wiring.database.connection() as connection:
            return [record for page in scan_memories(connection, subject, None) for record in page]

    def _read_keys(self, subject):
        query = "SELECT memory_id, version, action, sealed FROM changes WHERE subject = %s ORDER BY seq"
        versions = defaultdict(list)
        with self._wiring.database.connection() as connection:
            for id, version, action, sealed in connection.execute(query, [subject.id], binary=True):
                if action in VERSION_ACTIONS:
                    versions[id].append((version, open_record(subject, id, version, sealed).value))
        for record in self._records(subject):
            if _is_written(record):
                self._ending.memories[subject.user_id, record.key] = Stored(
                    versions[record.id], record.reinforcements
                )
                if versions[record.id][-1:] != [(record.version, record.value)]:
                    self._saw("not its last version", [(subject.user_id, record.key)])

    def _read_turns(self, subject):
        for record in self._records(subject):
            said = self._ending.said.setdefault((subject.user_id, record.event_id), Said())
            said.turns += (record.key is None and not record.origins) * (1 + record.reinforcements)
            said.findings += (record.intent == FINDING) * record.version

    def _compare_milvus(self, subject):
        def differs():
            held = self._wiring.vector_index.versions(self._wiring.spaces.active().id, subject.id)
            wanted = {
                record.number: record.version for record in self._records(subject) if record.wants_vector
            }
            return {number: version for number, (version, _) in held.items()} != wanted

        # Upkeep may have written since. Once one user differs for good, the others get no such time.
        if lasting(
            differs, 0 if any(kind == "diverged" for kind, _ in self._ending.seen) else self._patience
        ):
            self._saw("diverged", [subject.user_id])

    def _compare_cache(self):
        """Valkey has the turns of each session that is still live. It may take a recall to notice damage."""
        wiring, talkers = self._wiring, {call.user for call in self._workload.calls if call.kind == "say"}
        users = {s.id: user for user in talkers if (s := wiring.keyring.subjects.find(self._tenant, user))}

        def differing():
            since = datetime.now(UTC) - timedelta(seconds=LIFETIME_SECONDS - 60)
            with wiring.database.connection() as connection:
                live = read_live_sessions(connection, users, since)
            return [
                users[id]
                for id, sessions in live.items()
                if any(
                    cache.read(id, session, sessions.seq) != turns
                    for session, turns in sessions.turns.items()
                )
            ]

        with patient_cache(wiring) as cache:
            for user in differing()[:ASKED_THROUGH_THE_API]:
                self._client.recall("What did I just say?", user_id=user, session_id=SESSION)
            self._saw("cache differs", lasting(differing, self._patience))

    def _verify(self):
        self._saw("damage", map(str, self._client.verify().damage))
        # Poison belongs to no tenant, so this tenant should have none.
        self._saw("dead letter", (f"{each.cause}: {each.detail}" for each in self._client.dead_letters()))

    def _seek_erased(self):
        erased, scanner = self._workload.erased, Scanner(self._stack, self._wiring)
        self._ending.remnants = self._count_remnants()
        with superuser(self._stack) as postgres:
            postgres.execute("CHECKPOINT")
        # A key that is still in use shows that the search works.
        control = self._wiring.keyring.subjects.ensure(self._tenant, ["control"])[0]
        secrets = {(user, what): each for user in erased for what, each in erased[user].secrets.items()}
        secrets["anyone", "words"] = [self._workload.marker]
        secrets["control"] = [bytes.fromhex(self._wiring.keyring.store.get(f"subjects/{control.id}")["key"])]
        needles = Needles(
            {form: name for name, each in secrets.items() for one in each for form in forms(one)}
        )
        found = {
            (name, place)
            for source in (scanner.files, scanner.kafka, scanner.valkey)
            for place, content in _joined(source())
            for name in needles.find(content)
        }
        assert ("control", "keyring/keyring.sqlite") in found
        self._saw("bytes left", sorted(each for each in found if each[0] != "control"))

    def _count_remnants(self):
        wiring, users = self._wiring, {each.subject: user for user, each in self._workload.erased.items()}
        counts = defaultdict(int)
        with superuser(self._stack) as postgres:
            for (table,) in postgres.execute(CONTENT).fetchall():
                for (id,) in postgres.execute(
                    f"SELECT subject FROM {table} WHERE subject = ANY (%s::uuid[])", [list(users)]
                ):
                    counts[id.hex] += 1
        with patient_cache(wiring) as cache:
            cached = {
                key.decode().partition("{")[2].partition("}")[0]
                for key in cache.client.scan_iter(count=5_000)
            }
        space = eventually(wiring.spaces.active).id
        for id in users:
            counts[id] += (
                (id in cached) + len(wiring.vector_index.versions(space, id)) + len(wiring.archive.ids(id))
            )
        return {users[id]: count for id, count in counts.items() if count}


def _is_written(memory):
    """Under a key of the workload's, and not one that the rules or upkeep made."""
    return memory.key is not None and not memory.key.startswith("~")


def _joined(contents):
    """A topic's many small records, a few megabytes at a time."""
    last, parts, size = None, [], 0
    for place, content in contents:
        if parts and (place != last or size > _BYTES_AT_ONCE):
            yield last, b"".join(parts)
            parts, size = [], 0
        last, size = place, size + len(content)
        parts.append(content)
    yield last, b"".join(parts)
