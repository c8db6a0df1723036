"""A tenant of a test's own, a random history for it, and the means to tamper with its rows."""

import random
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import get_args

import psycopg

from mnemolog import Client, NotFound
from mnemolog.infra.wiring import Wiring
from mnemolog.schemas.fields import EventType
from tests.integration.harness import eventually
from tests.integration.rehearsal import rest

SAYINGS = (
    "I live in {city}",
    "Actually I moved to {city}",
    "I work at {firm}",
    "I like {drink}",
    "I don't like {drink} any more",
    "Order {number} has shipped",
    "We decided to meet in {city} next Tuesday",
    "我住在{town}",
    "我每周三打羽毛球，第{number}次",
    "ok",
)
WORDS = {
    "city": ("Berlin", "Lisbon", "Osaka"),
    "firm": ("Initech", "Globex"),
    "drink": ("oolong", "coffee"),
    "town": ("上海", "杭州"),
    "number": range(7300, 7310),
}


class Tenant:
    def __init__(self, stack):
        self.stack, self.name = stack, f"audit-{uuid.uuid4().hex[:10]}"
        self._keys, self._clients = {}, {}
        self.wiring = Wiring(stack.settings)

    def client(self, agent, role="writer"):
        if agent not in self._clients:
            self._keys[agent] = self._keys.get(agent) or self.stack.key(self.name, agent, role)
            self._clients[agent] = Client(self.stack.url, self._keys[agent], timeout=30)
        return self._clients[agent]

    @property
    def admin(self):
        return self.client("root", "admin")

    def cli(self, *args, check=True):
        assert self.admin
        env = {"MNEMOLOG_URL": self.stack.url, "MNEMOLOG_API_KEY": self._keys["root"]}
        return self.stack.cli(*args, check=check, env=env)

    def subject(self, user):
        return self.wiring.keyring.subjects.find(self.name, user)

    def sql(self, query, *parameters):
        with superuser(self.stack) as connection:
            found = connection.execute(query, parameters or None)
            return found.fetchall() if found.description else None

    @contextmanager
    def tampered(self, subject_id, *statements):
        """Runs the statements, in which %(s)s is the subject, and puts every row back afterwards."""
        own = {"subjects": "id", "log": "subject", "payloads": "subject", "changes": "subject"}
        scopes = {table: f"{column} = '{subject_id}'" for table, column in own.items()}
        scopes |= dict.fromkeys(("acts", "checkpoints", "signed_heads"), f"tenant = '{self.name}'")
        with superuser(self.stack) as connection:
            for table, scope in scopes.items():
                connection.execute(f"CREATE TEMP TABLE kept_{table} AS SELECT * FROM {table} WHERE {scope}")
            try:
                for statement in statements:
                    connection.execute(statement, {"s": subject_id, "t": self.name})
                yield
            finally:
                with connection.transaction():
                    for table, scope in scopes.items():
                        connection.execute(f"DELETE FROM {table} WHERE {scope}")
                        connection.execute(f"INSERT INTO {table} SELECT * FROM kept_{table}")

    def reconnect(self, stack=None):
        """With the same API keys, after a restart or in another home."""
        self.close()
        self.stack = stack or self.stack
        self._clients, self.wiring = {}, Wiring(self.stack.settings)

    def close(self):
        for client in self._clients.values():
            client.close()
        self.wiring.close()


@contextmanager
def superuser(stack):
    """A session in which no trigger fires, as someone with the run of the database would open."""
    with psycopg.connect(stack.superuser_url, autocommit=True) as connection:
        connection.execute("SET session_replication_role = replica")
        yield connection


def everything(client, user):
    """All that callers can see of a user's memories, histories included."""
    statuses = {"status": {"$in": ["active", "superseded", "expired", "pending"]}}
    memories = list(client.iter_memories(user_id=user, filters=statuses))
    histories = {m.id: [(v.version, v.action, v.text) for v in client.history(m.id)] for m in memories}
    return [(m.id, m.version, m.status, m.text, m.key, m.value, m.metadata) for m in memories], histories


def random_history(tenant, users, seed, rounds=8):
    """Events of every type, on time and late, then one of each command. Gives the outcomes' statuses."""
    rng, statuses = random.Random(seed), set()
    agents = [tenant.client("scribe"), tenant.client("clerk")]
    for round_ in range(rounds):
        agent = agents[round_ % 2]
        events = [_event(rng, type, rng.choice(users)) for type in get_args(EventType) * 2]
        outcomes = agent.send(events, wait=True)
        statuses |= {outcome.status for outcome in outcomes}
        made = [
            outcome.memory_id for outcome in outcomes if outcome.status == "applied" and outcome.memory_id
        ]
        user = rng.choice(users)
        with suppress(NotFound):
            agent.update(rng.choice(made), text=_saying(rng), importance=rng.random())
        with suppress(NotFound):
            agent.delete(rng.choice(made))
        recalled = agent.recall(_saying(rng), user_id=user)
        if recalled.memories:
            agent.feedback(recalled.id, used=[recalled.memories[0].id])
        agent.end_session(user_id=user, session_id="s0")
        if round_ == rounds // 2:
            tenant.admin.create_savepoint(f"half-{seed}")
    tenant.admin.rollback(agent="clerk", user_id=users[0], savepoint=f"half-{seed}")
    _wait_for_upkeep(tenant)
    return statuses


def _wait_for_upkeep(tenant):
    """It adds to the log by itself: the use that recalls made of memories, merges and notices."""
    uncounted = (
        "SELECT 1 FROM reads WHERE tenant = %s AND op = 'recall' AND returned > 0"
        " AND time > (SELECT time FROM upkeep_reads)"
    )
    eventually(lambda: not tenant.sql(uncounted, tenant.name))
    tenant.stack.settle()
    rest(tenant.wiring, tenant.name)


def _saying(rng):
    return rng.choice(SAYINGS).format(**{name: rng.choice(words) for name, words in WORDS.items()})


def _event(rng, type, user):
    event = {"type": type, "user_id": user, "session_id": f"s{rng.randrange(3)}", "text": _saying(rng)}
    event["time"] = (datetime.now(UTC) - timedelta(hours=rng.randrange(48))).isoformat()
    event["metadata"] = {"score": rng.randrange(10)}
    if type in ("state_change", "value_spike") or rng.random() < 0.2:
        event["key"] = f"gauge/{rng.randrange(3)}"
        event |= {"retract": True} if rng.random() < 0.15 else {"value": rng.randrange(100)}
        if rng.random() < 0.2:
            event["expected_version"] = rng.randrange(3)
    if rng.random() < 0.15:
        event["visibility"] = "agent"
    return event
