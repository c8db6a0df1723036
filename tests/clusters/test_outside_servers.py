"""One home's servers are the outside servers of another, whose Postgres role is no superuser."""

import psycopg

from mnemolog import Client
from mnemolog.infra.workers import LOCAL_GROUPS
from tests.integration.harness import Stack


def test_a_toml_file_replaces_every_server_but_connect(home):
    host, guest = Stack(home), Stack(home.with_name("guest"))
    host.start()
    host.stop("connect", "service", *LOCAL_GROUPS)
    servers = host.settings
    with psycopg.connect(host.superuser_url, autocommit=True) as postgres:
        postgres.execute("CREATE ROLE guest LOGIN REPLICATION PASSWORD 'p@ss'")
        postgres.execute("CREATE DATABASE guest OWNER guest")
        port = postgres.info.port
    guest.home.mkdir()
    (guest.home / "mnemolog.toml").write_text(f"""
        kafka.servers = "{servers.kafka.servers}"
        kafka.prefix = "Guest-1"
        kafka.security_protocol = "SASL_PLAINTEXT"
        kafka.username = "{servers.kafka.username}"
        kafka.password = "{servers.kafka.password.get_secret_value()}"
        postgres.url = "postgresql://guest:p%40ss@127.0.0.1:{port}/guest"
        valkey.url = "{servers.valkey.url.get_secret_value()}"
        milvus.url = "{servers.milvus.url}"
        milvus.lite = true
        milvus.token = "{servers.milvus.token.get_secret_value()}"
    """)
    try:
        guest.start()
        assert set(guest.state.parts) == {"connect", "service", *LOCAL_GROUPS}
        memory = Client(guest.url, guest.api_key, timeout=60)
        memory.remember("My dog is called Mochi", user_id="alice")
        guest.settle()
        assert "Mochi" in memory.recall("我的狗叫什么名字", user_id="alice").context
        assert memory.erase(user_id="alice").status == "purged"
        guest.await_health()
    finally:
        guest.stop()
        print(guest.log_ends())
