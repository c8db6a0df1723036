"""A tenant of a test's own, with a clock that the test moves."""

import time
import uuid
from contextlib import ExitStack
from datetime import timedelta

from mnemolog import Client
from mnemolog.sinks.postgres.policies import REFRESH_SECONDS
from tests.integration.harness import eventually


class Rehearsal(ExitStack):
    def __init__(self, stack, wiring, policy=None):
        super().__init__()
        self.stack, self.wiring, self.tenant = stack, wiring, f"t-{uuid.uuid4().hex[:12]}"
        key = stack.key(self.tenant, "admin", "admin")
        self.admin = self.enter_context(Client(stack.url, key, timeout=30))
        self.environment = {"MNEMOLOG_URL": stack.url, "MNEMOLOG_API_KEY": key}
        if policy is not None:
            self.admin.set_policy(policy)

    def client(self, agent, role="writer"):
        return self.enter_context(
            Client(self.stack.url, self.stack.key(self.tenant, agent, role), timeout=30)
        )

    def advance(self, **period):
        with self.wiring.database.connection() as connection:
            connection.execute(
                "INSERT INTO policies AS p (tenant, clock_lead) VALUES (%s, %s)"
                " ON CONFLICT (tenant) DO UPDATE SET clock_lead = p.clock_lead + excluded.clock_lead",
                (self.tenant, timedelta(**period)),
            )
        time.sleep(REFRESH_SECONDS)

    def subject(self, user):
        return self.wiring.keyring.subjects.find(self.tenant, user)

    def say(self, user, text, client=None, **fields):
        """The id of the turn."""
        outcome = (client or self.admin).remember(text, user_id=user, **fields)
        assert outcome.status == "applied", outcome
        return outcome.memory_id

    def first(self, user, query):
        """The best result, once every memory has its vector."""
        self.stack.settle()
        return self.found(user, query)[0]

    def found(self, user, query, client=None, **options):
        return [m.id for m in (client or self.admin).recall(query, user_id=user, **options).memories]

    def steps(self):
        counts = {}
        for each in self.admin.upkeep(days=3_000).steps:
            counts[each.step] = counts.get(each.step, 0) + each.count
        return counts

    def in_milvus(self, user):
        """How many rows it has for the user."""
        return len(self.wiring.vector_index.versions(self.wiring.spaces.active().id, self.subject(user).id))

    def sql(self, query, *parameters):
        with self.wiring.database.connection() as connection:
            return connection.execute(query, parameters).fetchall()

    def rest(self):
        rest(self.wiring, self.tenant)


def rest(wiring, tenant):
    """Waits until upkeep has seen every change, and has nothing left that is due."""

    def rested():
        with wiring.database.connection() as connection:
            return not connection.execute(
                "SELECT 1 FROM subjects s LEFT JOIN upkeep u ON u.subject = s.id"
                " WHERE s.tenant = %s AND s.fenced_at IS NULL AND s.memory_seq > 0"
                " AND (u.subject IS NULL OR least(u.seq, u.facts_seq) < s.memory_seq"
                "      OR least(sweep_at, age_at, survey_at) <= %s)",
                (tenant, wiring.policies.now(tenant)),
            ).fetchall()

    eventually(rested, 90)
