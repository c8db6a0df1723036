"""Each test has a tenant of its own, and may look into the stores."""

import uuid
from contextlib import ExitStack, closing

import pytest

from mnemolog import Client
from mnemolog.infra.wiring import Wiring
from tests.integration.compliance.erasure.scanning import Scanner


@pytest.fixture(scope="session")
def wiring(stack):
    with closing(Wiring(stack.settings)) as wiring:
        yield wiring


@pytest.fixture(scope="session")
def scanner(stack, wiring):
    return Scanner(stack, wiring)


@pytest.fixture
def tenant():
    return f"tenant-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def connect(stack, tenant):
    with ExitStack() as clients:

        def connect(agent, role="writer", tenant=tenant):
            key = stack.key(tenant, agent, role)
            client = clients.enter_context(Client(stack.url, key, timeout=60))
            client.api_key = key
            return client

        yield connect


@pytest.fixture
def admin(connect):
    return connect("operator", "admin")


@pytest.fixture
def subject_of(wiring, tenant):
    return lambda user: wiring.keyring.subjects.find(tenant, user)


@pytest.fixture
def cli(stack, admin):
    return lambda *args, **options: stack.cli(*args, env={"MNEMOLOG_API_KEY": admin.api_key}, **options)
