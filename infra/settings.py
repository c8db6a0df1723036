"""Every setting, from the environment (`MNEMOLOG_KAFKA_SERVERS`) or a TOML file (`[kafka] servers`)."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError

from mnemolog.infra import settings_sources as sources
from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.topics import Topics


def _scheme(*schemes: str) -> AfterValidator:
    def check(url: str | SecretStr) -> str | SecretStr:
        text = url if isinstance(url, str) else url.get_secret_value()
        if not text.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError("must start with " + " or ".join(f"{scheme}://" for scheme in schemes))
        return url

    return AfterValidator(check)


HttpUrl = Annotated[str, _scheme("http", "https"), AfterValidator(lambda url: url.rstrip("/"))]
FullPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
_VAULT_PATH = r"^[A-Za-z0-9_-][A-Za-z0-9_.-]*(/[A-Za-z0-9_-][A-Za-z0-9_.-]*)*$"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Kafka(Section):
    servers: str | None = Field(None, description="Bootstrap servers. Unset, `up` starts a broker.")
    public_servers: str | None = Field(None, description="What producers are told, if it differs.")
    prefix: str = Field(
        "mnemolog",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$",
        description="Starts the name of every topic and consumer group.",
    )
    partitions: int = Field(8, ge=1, description="Of each topic, fixed at its creation.")
    replication: int | None = Field(
        None, ge=1, description="Of new topics. Unset, one a broker, up to three."
    )
    retention_days: int = Field(28, ge=0, description="How long topics keep a record; 0 is for ever.")
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="How to reach an outside cluster."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "PLAIN", description="With a SASL protocol."
    )
    username: str | None = Field(None, description="For SASL.")
    password: SecretStr | None = Field(None, description="For SASL.")
    ca_file: FullPath | None = Field(None, description="PEM: the authority that signed the brokers.")
    cert_file: FullPath | None = Field(None, description="PEM: a client certificate.")
    key_file: FullPath | None = Field(None, description="PEM: its key, as unencrypted PKCS #8.")

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

    def client_config(self) -> dict[str, str]:
        """For confluent-kafka."""
        config = {"bootstrap.servers": self.servers, "security.protocol": self.security_protocol}
        if self.security_protocol.startswith("SASL"):
            config["sasl.mechanism"] = self.sasl_mechanism
            config["sasl.username"] = self.username
            config["sasl.password"] = self.password.get_secret_value() if self.password else None
        files = {"ca": self.ca_file, "certificate": self.cert_file, "key": self.key_file}
        config |= {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
        return {name: value for name, value in config.items() if value is not None}


class Postgres(Section):
    url: Annotated[SecretStr, _scheme("postgresql", "postgres")] | None = Field(
        None, description="A libpq URL, with `sslmode` and the like. Unset, `up` starts a server."
    )


class Connect(Section):
    url: HttpUrl | None = Field(None, description="Kafka Connect's REST API. Unset, `up` starts a worker.")
    username: str | None = Field(None, description="For basic authentication.")
    password: SecretStr | None = Field(None, description="For basic authentication.")
    ca_file: FullPath | None = Field(None, description="PEM: the authority that signed the API.")
    postgres_host: str | None = Field(None, description="Postgres's host as Connect sees it, if it differs.")
    postgres_port: int | None = Field(None, ge=1, le=65535, description="Its port, likewise.")
    postgres_secret: str = Field(
        "${env:DEBEZIUM_POSTGRES_PASSWORD}",
        pattern=r"^\$\{.+:.+\}$",
        description="Where Connect finds Postgres's password: a config provider's reference.",
    )


class Valkey(Section):
    url: Annotated[SecretStr, _scheme("valkey", "valkeys", "redis", "rediss")] | None = Field(
        None, description="`valkey://` or `valkeys://`. Unset, `up` starts a server."
    )


class Milvus(Section):
    url: HttpUrl | None = Field(None, description="`http://` or `https://`. Unset, `up` starts Milvus Lite.")
    token: SecretStr | None = Field(None, description="`user:password`, or an API key.")
    lite: bool = Field(False, description="Whether the server at `url` is Milvus Lite.")


class Keyring(Section):
    path: FullPath | None = Field(None, description="The SQLite file. The default is under the home.")
    url: HttpUrl | None = Field(None, description="Vault or OpenBao, to keep the keyring there instead.")
    token: SecretStr | None = Field(None, description="For that server.")
    token_file: FullPath | None = Field(
        None,
        description="Holds the token instead, as a Vault agent writes it. Read again when it is refused.",
    )
    mount: str = Field("secret", pattern=_VAULT_PATH, description="Where its KV version 2 engine is mounted.")
    folder: str = Field("mnemolog", pattern=_VAULT_PATH, description="The keyring's place in that engine.")
    namespace: str | None = Field(None, pattern=_VAULT_PATH, description="The engine's namespace, if any.")
    ca_file: FullPath | None = Field(None, description="PEM: the authority that signed the server.")
    ledger_mirror: FullPath | None = Field(
        None, description="A folder that gets each entry of the erasure ledger. Mount it from another host."
    )
    backup_days: int = Field(
        30, ge=1, description="`backup --keyring` removes keyring backups older than this."
    )


class Erasure(Section):
    tombstone_days: int = Field(
        365,
        ge=1,
        description="How long the keyed hash of an erased user id is kept, to refuse events from before "
        "the erasure.",
    )
    overdue_seconds: float = Field(
        3600.0, gt=0, description="An erasure that is open for longer makes the status unhealthy."
    )


class Audit(Section):
    checkpoint_seconds: float = Field(300.0, gt=0, description="How often the log's heads are signed.")
    checkpoint_folder: FullPath | None = Field(
        None, description="Gets a copy of each checkpoint. Mount it from another host."
    )
    reconcile_seconds: float = Field(
        3600.0, gt=0, description="The pause between two comparisons of all of Milvus with Postgres."
    )


class Embedder(Section):
    model: str = Field("ibm-granite/granite-embedding-107m-multilingual", description="A name or a folder.")
    url: HttpUrl | None = Field(None, description="An OpenAI-compatible endpoint to embed with instead.")
    api_key: SecretStr | None = Field(None, description="For that endpoint.")


class Reranker(Section):
    model: str = Field("cross-encoder/ms-marco-MiniLM-L6-v2", description="Loaded at its first use.")


class Chat(Section):
    url: HttpUrl | None = Field(None, description="An OpenAI-compatible endpoint. Unset, no model is used.")
    model: str | None = Field(None, description="The model's name at that endpoint.")
    api_key: SecretStr | None = Field(None, description="For that endpoint.")
    timeout: float = Field(60.0, gt=0, description="Seconds to wait for an answer.")


class Service(Section):
    host: str = Field("127.0.0.1", description="The address that the HTTP API binds.")
    port: int = Field(8420, ge=1, le=65535, description="Unset, `up` takes another if this one is busy.")
    requests_per_second: float = Field(
        2000.0,
        gt=0,
        description="The most for each tenant in one service process, with bursts of ten seconds' worth. "
        "A tenant's policy can lower it.",
    )
    events_per_second: float = Field(20_000.0, gt=0, description="Likewise, for events over HTTP.")


class Downloads(Section):
    conda_channel: HttpUrl | None = Field(None, description="A mirror of the conda-forge channel.")
    maven_repository: HttpUrl | None = Field(None, description="A mirror of Maven Central.")


class Settings(Section):
    home: FullPath = Field(
        default_factory=lambda: sources.default_home({}),
        description="All state of a local stack. The default is `mnemolog` in `$XDG_DATA_HOME` or "
        "`~/.local/share`.",
    )
    cache: FullPath = Field(
        default_factory=lambda: sources.default_cache({}),
        description="Downloads, shared by all homes. The default is `mnemolog` in `$XDG_CACHE_HOME` or "
        "`~/.cache`.",
    )
    kafka: Kafka = Kafka()
    postgres: Postgres = Postgres()
    connect: Connect = Connect()
    valkey: Valkey = Valkey()
    milvus: Milvus = Milvus()
    keyring: Keyring = Keyring()
    erasure: Erasure = Erasure()
    audit: Audit = Audit()
    embedder: Embedder = Embedder()
    reranker: Reranker = Reranker()
    chat: Chat = Chat()
    service: Service = Service()
    downloads: Downloads = Downloads()

    @property
    def keyring_path(self) -> Path:
        return self.keyring.path or self.home / "keyring" / "keyring.sqlite"


def find_home(environ: Mapping[str, str]) -> Path:
    """The home alone, so that a stack can be stopped while another setting is wrong."""
    if environ.get("MNEMOLOG_CONFIG") and not environ.get("MNEMOLOG_HOME"):
        return load_settings(environ, resolved=False).home
    return Path(environ.get("MNEMOLOG_HOME") or sources.default_home(environ)).expanduser().absolute()


def load_settings(environ: Mapping[str, str] | None = None, *, resolved: bool = True) -> Settings:
    """The environment, over the TOML file, over what the home's local stack runs with (if `resolved`)."""
    given = sources.read(Settings, os.environ if environ is None else environ, resolved=resolved)
    try:
        return Settings.model_validate(sources.nest({key: each.value for key, each in given.items()}))
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            name = ".".join(map(str, fault["loc"][:2]))
            cause = fault["msg"].removeprefix("Value error, ")
            faults.append(f"{given[name].origin if name in given else name}: {cause}")
        raise SetupRequired("Correct this setting. " + "; ".join(faults) + ".") from None
