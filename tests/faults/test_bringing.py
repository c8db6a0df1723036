"""`mnemolog consume` and a stream of changes, through `kill -9`."""

import json
import subprocess
from contextlib import closing

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic

from tests.integration.conftest import stack  # noqa: F401
from tests.integration.harness import COMMAND, eventually
from tests.integration.tenancy import Tenant

USERS, STEPS = [f"u{n}" for n in range(6)], 250


def test_a_group_goes_on_from_its_offsets_and_loses_and_doubles_nothing(stack, tmp_path):  # noqa: F811
    (mapping := tmp_path / "map.toml").write_text(
        '[event]\nuser_id = "parent().key"\nkey = "what"\nvalue = "n"'
    )
    config = stack.settings.kafka.client_config()
    with Tenant(stack) as tenant:
        topic, admin, producer = tenant.name, AdminClient(config), confluent_kafka.Producer(config)
        admin.create_topics([NewTopic(topic, 3)])[topic].result()
        for step in range(STEPS):
            for user in USERS:
                producer.produce(topic, json.dumps({"what": "step", "n": f"s{step}"}), user)
        assert producer.flush(30) == 0

        def steps():
            return [
                memory for user in USERS for memory in tenant.admin.iter_memories(user_id=user, key="step")
            ]

        command = [*COMMAND, "consume", topic, "--map", mapping]
        env = stack.env | {"MNEMOLOG_API_KEY": tenant.key("orders")}
        for share in (0.2, 0.6, 1):
            with subprocess.Popen(command, env=env) as consumer:
                try:
                    wanted = share * STEPS * len(USERS)
                    eventually(lambda wanted=wanted: sum(step.version for step in steps()) >= wanted, 120)
                finally:
                    consumer.kill()
        stack.settle()
        found = [(step.value, step.version, step.reinforcements) for step in steps()]
        assert found == [(f"s{STEPS - 1}", STEPS, 0)] * len(USERS)


def test_a_follower_goes_on_where_it_was_when_the_service_is_back(stack):  # noqa: F811
    with Tenant(stack) as tenant, closing(tenant.admin.follow()) as changes:
        tenant.admin.remember(user_id="bob", key="boat", value="dinghy")
        assert next(changes).memory.value == "dinghy"
        stack.kill("service")
        tenant.admin.remember(user_id="bob", key="harbour", value="Ostend")
        assert next(changes).memory.value == "Ostend"
