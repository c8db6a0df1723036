"""What the tests of access and of the guard share: a tenant of their own, and its keys."""

import uuid
from contextlib import ExitStack, closing

import httpx

from mnemolog import Client
from mnemolog.infra.wiring import Wiring


class Tenant(ExitStack):
    def __init__(self, stack):
        super().__init__()
        self.stack, self.name = stack, f"access-{uuid.uuid4().hex[:12]}"
        self.admin_key = stack.key(self.name, "admin", "admin")
        self.admin = self.client(self.admin_key)
        self.wiring = self.enter_context(closing(Wiring(stack.settings)))
        self._http = self.enter_context(httpx.Client(base_url=stack.url, timeout=30, trust_env=False))

    def key(self, agent, **rights):
        return self.admin.create_key(agent, **rights).key

    def client(self, key):
        return self.enter_context(Client(self.stack.url, key, timeout=30))

    def agent(self, name, **rights):
        return self.client(self.key(name, **rights))

    def call(self, key, method, path, **options):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return self._http.request(method, path, headers=headers, **options)

    def cli(self, *args, **options):
        env = {"MNEMOLOG_URL": self.stack.url, "MNEMOLOG_API_KEY": self.admin_key}
        return self.stack.cli(*args, env=env, **options).stdout


def shown(client, user, query, **options):
    """All that a recall gives, as one text. The time-out is for a machine that is busy with other tests."""
    return client.recall(query, user_id=user, timeout=20, **options).model_dump_json()
