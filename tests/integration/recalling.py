"""What the recall tests share: a tenant of their own, and a second read path inside the test's process."""

import uuid
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from mnemolog import Client
from mnemolog.infra.settings import load_settings
from mnemolog.infra.wiring import Wiring, build_recall
from mnemolog.schemas.recall import RecallRequest


class Tenant:
    def __init__(self, stack):
        self.stack, self.name = stack, f"recall-{uuid.uuid4().hex[:12]}"
        self.key = stack.key(self.name, "main", "admin")
        self.admin = Client(stack.url, self.key, timeout=30)

    def agent(self, name, role="writer"):
        return Client(self.stack.url, self.stack.key(self.name, name, role), timeout=30)

    def say(self, user, *texts, client=None, **fields):
        """Each of `texts` is a text, or an event's own fields."""
        events = [
            {"user_id": user, **fields, **(one if isinstance(one, dict) else {"text": one})} for one in texts
        ]
        outcomes = (client or self.admin).send(events, wait=True)
        assert [outcome.status for outcome in outcomes] == ["applied"] * len(events), outcomes
        return outcomes

    def recall(self, user, query, **options):
        """The time-out is for a machine that is busy with other tests."""
        return self.admin.recall(query, user_id=user, **{"timeout": 20} | options)

    def texts(self, user, query, **options):
        return [memory.text for memory in self.recall(user, query, **options).memories]

    @contextmanager
    def in_process(self, sizes=None, clock=None, **environment):
        """On the stack's stores, with these settings besides."""
        wiring = Wiring(load_settings(self.stack.env | environment), embedder_threads=1)
        with closing(wiring), closing(build_recall(wiring, lambda *_: None)) as engine:
            engine = replace(engine, sizes=sizes or engine.sizes, clock=clock or engine.clock)
            credential = wiring.keyring.credentials.authenticate(self.key)
            yield wiring, lambda **fields: engine.recall(credential, RecallRequest(**fields))


def source_of(answer, step):
    return next(each.source for each in answer.trace.steps if each.name == step)


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)
