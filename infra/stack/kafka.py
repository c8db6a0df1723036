"""The two Java parts: a KRaft broker, and Kafka Connect with Debezium."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from mnemolog.infra.connector import postgres_parameters
from mnemolog.infra.settings import KafkaSettings, Settings
from mnemolog.infra.stack.home import Home, Identity, write_private
from mnemolog.infra.stack.lock import DATA
from mnemolog.infra.stack.parts import PartSpec, Stopping, run_tool
from mnemolog.infra.stack.ports import LOOPBACK, answers, listens
from mnemolog.infra.stack.software import Software
from mnemolog.infra.topics import AGENT, COMPLIANCE
from mnemolog.schemas.errors import SetupRequired

PASSWORD_VARIABLE = "DEBEZIUM_POSTGRES_PASSWORD"
USER = "mnemolog"
_SECURITY = "org.apache.kafka.common.security"
_BASIC_AUTH = "org.apache.kafka.connect.rest.basic.auth.extension"
_JAVA_ENVIRONMENT = {"MALLOC_ARENA_MAX": "2"}


def broker_config(port: int, controller: int) -> dict[str, object]:
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{LOOPBACK}:{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"CLIENT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controller}",
        "advertised.listeners": f"CLIENT://{LOOPBACK}:{port}",
        "inter.broker.listener.name": "CLIENT",
        "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "log.dirs": "data",
        # After a long stop, the topics get their settings before the first records can age out.
        "log.initial.task.delay.ms": 300_000,
        "auto.create.topics.enable": "false",
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "offsets.retention.minutes": 365 * 24 * 60,  # A stack may lie stopped for longer than a week.
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": 1,
        "share.coordinator.state.topic.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 16 << 20,
        # A broker that was killed cannot register again until its old session has run out.
        "broker.session.timeout.ms": 4000,
        "broker.heartbeat.interval.ms": 500,
        "metadata.max.idle.interval.ms": 0,  # Else the idle controller writes and syncs twice a second.
        "num.network.threads": 2,
        "num.io.threads": 4,
    }


def broker_logins(identity: Identity) -> str:
    """The broker's JAAS entry: its own login, and those that it accepts."""
    passwords = {
        USER: identity.kafka_password,
        AGENT: identity.kafka_agent_password,
        COMPLIANCE: identity.kafka_compliance_password,
    }
    accepted = " ".join(f'user_{user}="{password}"' for user, password in passwords.items())
    own = f'username="{USER}" password="{identity.kafka_password}"'
    return f"{_SECURITY}.plain.PlainLoginModule required {own} {accepted};"


def _broker_security(identity: Identity) -> dict[str, object]:
    return {
        "listener.security.protocol.map": "CLIENT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": broker_logins(identity),
        "listener.name.controller.plain.sasl.jaas.config": broker_logins(identity),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:{USER}",
    }


def broker(home: Home, software: Software, identity: Identity) -> PartSpec:
    folder = home.folder("kafka")
    port = identity.ports["kafka"]
    config = broker_config(port, identity.ports["kafka-controller"]) | _broker_security(identity)

    has_run = False

    def configure() -> None:
        nonlocal has_run
        write_private(folder / "server.properties", properties(config))
        if not (folder / "data").exists():
            if has_run:  # Connect and the workers would go on from their places in topics that are gone.
                raise SetupRequired("Its data folder is gone. Put it back, or run `mnemolog down` and `up`.")
            # Formatted aside, so that an interrupted first start leaves no half-made folder.
            shutil.rmtree(folder / "new", ignore_errors=True)
            write_private(folder / "format.properties", properties(config | {"log.dirs": "new"}))
            arguments = ("format", "-t", identity.cluster_id, "-c", "format.properties")
            run_tool(home, "kafka", java(software, "kafka.tools.StorageTool", *arguments), folder)
            (folder / "format.properties").unlink()
            (folder / "new").rename(folder / "data")
        has_run = True

    command = java(software, "kafka.Kafka", "server.properties")
    # The broker opens its port only once it may serve.
    return PartSpec(
        "kafka",
        command,
        lambda: listens(port),
        folder,
        port,
        environment=_JAVA_ENVIRONMENT,
        before_start=configure,
    )


def connect_files(
    kafka: KafkaSettings, identity: Identity, own: Mapping[str, object], folder: str = ""
) -> dict[str, str]:
    """A worker's files, by name. `own` has its listener and plugins; `folder` is where it finds these."""
    config: dict[str, object] = {
        **own,
        "bootstrap.servers": kafka.servers,
        "rest.extension.classes": f"{_BASIC_AUTH}.BasicAuthSecurityRestExtension",
        "group.id": kafka.topics.group("connect"),
        "offset.storage.partitions": 1,
        "status.storage.partitions": 1,
        "offset.flush.interval.ms": 5000,
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "plugin.discovery": "service_load",
        "config.providers": "env",
        "config.providers.env.class": "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
        "config.providers.env.param.allowlist.pattern": PASSWORD_VARIABLE,
        # By default a task waits five minutes for the worker that died to come back.
        "scheduled.rebalance.max.delay.ms": 0,
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 1000,
        # One request for all that Debezium has gathered: each wakes every processor.
        "producer.linger.ms": 10,
    }
    for store in ("config", "offset", "status"):
        config[f"{store}.storage.topic"] = f"{kafka.prefix}.connect-{store}"
        config[f"{store}.storage.replication.factor"] = kafka.replication or -1
    clients = ("", "producer.", "consumer.", "admin.")
    security = {client + key: value for key, value in java_security(kafka).items() for client in clients}
    module = f'{_BASIC_AUTH}.PropertyFileLoginModule required file="{folder}passwords";'
    return {
        "worker.properties": properties(config | security),
        "jaas.conf": f"KafkaConnect {{ {module} }};\n",
        "passwords": properties({USER: identity.connect_password}),
    }


def connect(home: Home, software: Software, identity: Identity, settings: Settings) -> PartSpec:
    folder, port = home.folder("connect"), identity.ports["connect"]
    own = {
        "listeners": f"http://{LOOPBACK}:{port}",
        "rest.advertised.host.name": LOOPBACK,
        "plugin.path": software.jars / "plugins",
    }

    def configure() -> None:
        for name, text in connect_files(settings.kafka, identity, own).items():
            write_private(folder / name, text)

    main = "org.apache.kafka.connect.cli.ConnectDistributed"
    options = ["-Djava.security.auth.login.config=jaas.conf"]
    if settings.kafka.token_url:
        options.append(f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={settings.kafka.token_url}")
    return PartSpec(
        "connect",
        java(software, *options, main, "worker.properties"),
        lambda: answers(port, "/health", login=f"{USER}:{identity.connect_password}"),
        folder,
        port,
        environment=_JAVA_ENVIRONMENT
        | {PASSWORD_VARIABLE: postgres_parameters(settings).get("password", "")},
        # It gives up on a broker that is slow to start, and must not reach Postgres as a superuser.
        needs=("kafka", "postgres"),
        before_start=configure,
        stopping=Stopping(client=True),
    )


def java_security(kafka: KafkaSettings) -> dict[str, str]:
    """The TLS and SASL settings, as Java's clients spell them."""
    config = {"security.protocol": str(kafka.security_protocol)}
    if kafka.security_protocol.startswith("SASL"):
        user, secret = kafka.username or "", kafka.password.get_secret_value() if kafka.password else ""
        module = "plain.Plain" if kafka.sasl_mechanism == "PLAIN" else "scram.Scram"
        options = {"username": user, "password": secret}
        if kafka.sasl_mechanism == "OAUTHBEARER":
            module = "oauthbearer.OAuthBearer"
            options = {f"extension_{name}": value for name, value in kafka.extensions.items()}
            config["sasl.login.callback.handler.class"] = f"{_SECURITY}.{module}LoginCallbackHandler"
            oauth = {"client.credentials.client.id": user, "client.credentials.client.secret": secret}
            oauth |= {"token.endpoint.url": kafka.token_url or "", "scope": kafka.token_scope or ""}
            config |= {f"sasl.oauthbearer.{name}": value for name, value in oauth.items() if value}
        escaped = {name: value.replace("\\", "\\\\").replace('"', '\\"') for name, value in options.items()}
        listed = " ".join(f'{name}="{value}"' for name, value in escaped.items())
        config["sasl.mechanism"] = kafka.sasl_mechanism
        config["sasl.jaas.config"] = f"{_SECURITY}.{module}LoginModule required {listed};"
    if kafka.ca_file:
        config |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(kafka.ca_file)}
    if kafka.cert_file and kafka.key_file:
        config["ssl.keystore.type"] = "PEM"
        config["ssl.keystore.certificate.chain"] = kafka.cert_file.read_text()
        config["ssl.keystore.key"] = kafka.key_file.read_text()
    return config


def properties(config: Mapping[str, object]) -> str:
    """Java reads these files as Latin-1, so all but plain ASCII is written as UTF-16 escapes."""

    def escape(character: str) -> str:
        if " " < character <= "~" and character != "\\":
            return character
        return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")

    return "".join(f"{key}={''.join(map(escape, str(value)))}\n" for key, value in config.items())


def java(software: Software, *arguments: str) -> list[str]:
    return [
        software.program("java"),
        "-Xms64m",
        "-Xmx512m",
        "-XX:+UseSerialGC",
        "-XX:MinHeapFreeRatio=20",
        "-XX:MaxHeapFreeRatio=40",
        "-XX:TieredStopAtLevel=1",
        "-XX:+ExitOnOutOfMemoryError",
        "-XX:-UsePerfData",
        "-Djava.awt.headless=true",
        f"-Dlog4j2.configurationFile={(DATA / 'log4j2.properties').as_uri()}",
        "-cp",
        str(Path(software.jars, "kafka", "*")),
        *arguments,
    ]
