"""Decides what a home runs: each server that no setting replaces, the workers, and the service."""

import json
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel, SecretStr

from mnemolog.infra.prepare import Preparation
from mnemolog.infra.settings import Settings, load_settings, variable
from mnemolog.infra.stack import kafka, stores
from mnemolog.infra.stack.home import ClientFile, Home, Identity, read_record, write_private
from mnemolog.infra.stack.parts import PartSpec, SetupStep, Stopping
from mnemolog.infra.stack.ports import LOOPBACK, Claims, answers
from mnemolog.infra.stack.software import locate
from mnemolog.infra.workers import LOCAL_GROUPS
from mnemolog.schemas.errors import SetupRequired

WAIT_SECONDS = 60.0
SERVERS = ("kafka", "connect", "postgres", "valkey", "milvus")
_PYTHON_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "ORT_DISABLE_TELEMETRY": "1", "MALLOC_ARENA_MAX": "2"}


@dataclass(frozen=True, slots=True)
class StackPlan:
    settings: Settings
    parts: list[PartSpec]
    steps: list[SetupStep]


def local_servers(given: Settings) -> list[str]:
    outside = {
        "kafka": given.kafka.servers,
        "connect": given.connect.managed or given.connect.url,
        "postgres": given.postgres.url,
        "valkey": given.valkey.url,
        "milvus": given.milvus.url,
    }
    return [name for name, address in outside.items() if address is None]


def stated(model: BaseModel) -> dict[str, object]:
    """The settings that were given, by dotted name, with their secrets in the clear."""
    values: dict[str, object] = {}
    for name in sorted(model.model_fields_set - {"home"}):
        value = getattr(model, name)
        if isinstance(value, BaseModel):
            values |= {f"{name}.{key}": each for key, each in stated(value).items()}
        elif isinstance(value, dict):
            values[name] = {key: each.get_secret_value() for key, each in value.items()}
        else:
            values[name] = value.get_secret_value() if isinstance(value, SecretStr) else value
    return values


def logins(identity: Identity) -> dict[str, dict[str, object]]:
    """By server, the settings that hold its generated secrets, unless its URL does."""
    return {
        "kafka": {
            "kafka.security_protocol": "SASL_PLAINTEXT",
            "kafka.sasl_mechanism": "PLAIN",
            "kafka.username": kafka.USER,
            "kafka.password": identity.kafka_password,
            "kafka.agent_password": identity.kafka_agent_password,
            "kafka.compliance_password": identity.kafka_compliance_password,
        },
        "connect": {"connect.username": kafka.USER, "connect.password": identity.connect_password},
        "milvus": {"milvus.token": stores.milvus_token(identity)},
    }


def local_settings(identity: Identity, server: str) -> dict[str, object]:
    """What leads to one of the home's own servers. The address comes first."""
    address, login = f"{LOOPBACK}:{identity.ports[server]}", logins(identity).get(server, {})
    match server:
        case "kafka":
            return {"kafka.servers": address} | login
        case "connect":
            return {"connect.url": f"http://{address}"} | login
        case "postgres":
            return {"postgres.url": stores.local_postgres_url(identity)}
        case "valkey":
            return {"valkey.url": f"valkey://:{identity.valkey_password}@{address}/0"}
    return {"milvus.url": f"http://{address}", "milvus.lite": True} | login


def resolve(given: Settings, home: Home, claims: Claims) -> Identity:
    """Picks the ports, and writes down what other commands need to reach the stack."""
    local = local_servers(given)
    if "kafka" in local and (given.kafka.replication or 1) > 1:
        raise SetupRequired("Replicas need an outside Kafka. Set MNEMOLOG_KAFKA_SERVERS too.")
    identity = read_record(home.identity, Identity)
    if identity is None and (home.root / "postgres" / "data").exists():
        raise SetupRequired(
            f"{home.identity} is missing, and the data cannot be used without it. Restore it."
        )
    identity = identity or Identity()
    ports = identity.ports
    if "port" in given.service.model_fields_set:
        ports["service"] = given.service.port
        claims.claim(given.service.port)
    else:
        ports["service"] = claims.pick([ports.get("service"), given.service.port], given.service.host)
    for name in (*local, *LOCAL_GROUPS, *(["kafka-controller"] if "kafka" in local else [])):
        ports[name] = claims.pick([ports.get(name)])
    write_private(home.identity, identity.model_dump_json(indent=1))

    values = stated(given) | {"service.port": ports["service"]}
    for server in local:
        made = local_settings(identity, server)
        for name in made.keys() & values.keys():
            if values[name] != made[name]:
                raise SetupRequired(
                    f"The local stack chooses `{name}` itself. Unset it, or name an outside server in "
                    f"{variable(next(iter(made)))}."
                )
        values |= made
    write_private(home.resolved, json.dumps(values, indent=1, default=str))
    return identity


def make_plan(
    given: Settings, environ: Mapping[str, str], claims: Claims, cancel: threading.Event
) -> StackPlan:
    home, software = Home(given.home), locate(given.cache)
    identity = resolve(given, home, claims)
    settings = load_settings(environ)
    servers = {
        "kafka": lambda: kafka.broker(home, software, identity),
        "connect": lambda: kafka.connect(home, software, identity, settings),
        "postgres": lambda: stores.postgres(home, software, identity),
        "valkey": lambda: stores.valkey(home, software, identity),
        "milvus": lambda: stores.milvus(home, identity),
    }
    preparation = Preparation(settings, WAIT_SECONDS, cancel)
    steps = [
        SetupStep("topics", "create the topics", preparation.topics, ("kafka",)),
        SetupStep("schema", "migrate the schema", preparation.schema, ("postgres",)),
        SetupStep("positions", "find its place in Kafka", preparation.positions, ("topics", "schema")),
        SetupStep("key", "issue an API key", lambda: _write_client_file(home, settings), ("schema",)),
        SetupStep("connector", "start the connector", preparation.connector, ("connect", "topics", "schema")),
    ]
    parts = [servers[name]() for name in local_servers(given)]
    return StackPlan(settings, [*parts, *_application(home, settings, identity)], steps)


def _application(home: Home, settings: Settings, identity: Identity) -> list[PartSpec]:
    mnemolog = [sys.executable, "-P", "-m", "mnemolog.cli"]
    needs = ("positions", "key", "valkey", "milvus")
    client = Stopping(client=True)

    def worker(name: str, processors: tuple[str, ...]) -> PartSpec:
        ready, port = home.run / f"{name}.ready", identity.ports[name]
        options = ("--instance", name, "--ready-file", str(ready), "--metrics-port", str(port))
        return PartSpec(
            name,
            [*mnemolog, "worker", *processors, *options],
            ready.exists,
            port=port,
            # Its metrics take no key, so they stay on loopback even if the API does not.
            environment=_PYTHON_ENVIRONMENT | {"MNEMOLOG_SERVICE_HOST": LOOPBACK},
            needs=needs,
            before_start=lambda: ready.unlink(missing_ok=True),
            stopping=client,
        )

    port = settings.service.port
    service = PartSpec(
        "service",
        [*mnemolog, "serve"],
        lambda: answers(port, "/readyz", _reachable(settings.service.host)),
        port=port,
        environment=_PYTHON_ENVIRONMENT,
        needs=needs,
        stopping=client,
    )
    return [*(worker(name, processors) for name, processors in LOCAL_GROUPS.items()), service]


def _reachable(host: str) -> str:
    return {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)


def _write_client_file(home: Home, settings: Settings) -> None:
    from mnemolog.infra.keys import admin_key

    before = read_record(home.client, ClientFile)
    host = _reachable(settings.service.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{settings.service.port}"
    key = admin_key(settings, before.api_key if before else None)
    write_private(home.client, ClientFile(url=url, api_key=key).model_dump_json(indent=1))
