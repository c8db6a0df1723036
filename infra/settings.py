"""Every setting, from the environment (`MNEMOLOG_KAFKA_SERVERS`) or a TOML file (`[kafka] servers`).

Each has a dotted name (`kafka.servers`). No message repeats a value.
"""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.home import home_of
from mnemolog.schemas.topics import DELIVERY_PROPERTIES, Topics

RESOLVED_FILE = "resolved.json"

# What one source gives, by dotted name.
Values = dict[str, Any]


def _scheme(*schemes: str) -> AfterValidator:
    def check(url: str | SecretStr) -> str | SecretStr:
        text = url if isinstance(url, str) else url.get_secret_value()
        if not text.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError("must start with " + " or ".join(f"{scheme}://" for scheme in schemes))
        return url

    return AfterValidator(check)


def _client_properties(given: Any) -> Any:
    """TOML makes `client.rack = "a"` a table in a table, and librdkafka takes every value as text."""
    given = json.loads(given) if isinstance(given, str) else given
    if not isinstance(given, dict):
        return given
    flat: Values = {}
    for name, value in given.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": each for inner, each in _client_properties(value).items()}
        else:
            flat[name] = json.dumps(value) if isinstance(value, int | float) else value
    for name in flat:
        if _NAMED_PROPERTY.fullmatch(name):
            raise ValueError(f"{name} has a setting of its own under `kafka`, which every part reads")
        if name in _FIXED_PROPERTIES:
            raise ValueError(f"{name} cannot be changed, since no write may be lost or reordered")
    return flat


_NAMED_PROPERTY = re.compile(
    r"bootstrap\.servers|metadata\.broker\.list|security\.protocol|sasl\.(mechanisms?|username|password)"
    r"|ssl\.(ca|certificate|key)\.location"
)
_FIXED_PROPERTIES = (*DELIVERY_PROPERTIES, "enable.auto.commit", "auto.offset.reset")
HttpUrl = Annotated[str, _scheme("http", "https"), AfterValidator(lambda url: url.rstrip("/"))]
FullPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
_VAULT_PATH = r"^[A-Za-z0-9_-][A-Za-z0-9_.-]*(/[A-Za-z0-9_-][A-Za-z0-9_.-]*)*$"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class KafkaSettings(Section):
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
    retention_days: int = Field(
        28,
        ge=0,
        description="How long topics keep a record. Events stay until decided. 0 keeps all for ever.",
    )
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="How to reach an outside cluster."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        "PLAIN", description="With a SASL protocol."
    )
    username: str | None = Field(None, description="For SASL. With `OAUTHBEARER`, the client's id.")
    password: SecretStr | None = Field(None, description="For SASL. With `OAUTHBEARER`, its secret.")
    token_url: Annotated[str, _scheme("http", "https")] | None = Field(
        None, description="With `OAUTHBEARER`: the identity provider's token endpoint."
    )
    token_scope: str | None = Field(None, description="The scope to ask it for.")
    token_extensions: str | None = Field(
        None,
        pattern=r"^[A-Za-z]+=[^,]+(,[A-Za-z]+=[^,]+)*$",
        description="SASL extensions to send with the token, as `name=value,name=value`.",
    )
    agent_password: SecretStr | None = Field(
        None, description="Of the SASL user `agent`. If set, a `Producer` gets that login with its leases."
    )
    compliance_password: SecretStr | None = Field(
        None, description="Of the SASL user `compliance`. If set, a `Sink` or a `Bridge` gets that login."
    )
    ca_file: FullPath | None = Field(None, description="PEM: the authority that signed the brokers.")
    cert_file: FullPath | None = Field(None, description="PEM: a client certificate.")
    key_file: FullPath | None = Field(None, description="PEM: its key, as unencrypted PKCS #8.")
    client: Annotated[dict[str, SecretStr], NoDecode, BeforeValidator(_client_properties)] = Field(
        default_factory=dict, description="More of librdkafka's properties: a table, or a JSON object."
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.sasl_mechanism == "OAUTHBEARER":
            if not (self.token_url and self.username and self.password):
                raise ValueError("OAUTHBEARER needs kafka.token_url, kafka.username and kafka.password")
            if self.agent_password or self.compliance_password:
                raise ValueError("with OAUTHBEARER there are no logins to hand to agents or sinks")
        return self

    @property
    def extensions(self) -> dict[str, str]:
        pairs = self.token_extensions.split(",") if self.token_extensions else ()
        return dict(pair.split("=", 1) for pair in pairs)

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

    def client_config(self) -> dict[str, str]:
        """For confluent-kafka."""
        config = {"bootstrap.servers": self.servers, "security.protocol": self.security_protocol}
        if self.security_protocol.startswith("SASL"):
            config["sasl.mechanism"] = self.sasl_mechanism
            secret = self.password.get_secret_value() if self.password else None
            if self.sasl_mechanism == "OAUTHBEARER":
                oauth = {"method": "oidc", "client.id": self.username, "client.secret": secret}
                oauth |= {"token.endpoint.url": self.token_url, "scope": self.token_scope}
                oauth["extensions"] = self.token_extensions
                config |= {f"sasl.oauthbearer.{name}": value for name, value in oauth.items()}
            else:
                config |= {"sasl.username": self.username, "sasl.password": secret}
        files = {"ca": self.ca_file, "certificate": self.cert_file, "key": self.key_file}
        config |= {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
        config |= {name: value.get_secret_value() for name, value in self.client.items()}
        return {name: value for name, value in config.items() if value is not None}


class PostgresSettings(Section):
    url: Annotated[SecretStr, _scheme("postgresql", "postgres")] | None = Field(
        None, description="A libpq URL, with `sslmode` and the like. Unset, `up` starts a server."
    )


class ConnectSettings(Section):
    url: HttpUrl | None = Field(None, description="Kafka Connect's REST API. Unset, `up` starts a worker.")
    managed: bool = Field(
        False, description="A service with no REST API runs the connector, and you register it there."
    )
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
    poll_seconds: float = Field(
        0.25,
        ge=0.005,
        le=1,
        description="How long Debezium lets changes gather. Shorter brings vectors sooner, for more CPU.",
    )


class ValkeySettings(Section):
    url: Annotated[SecretStr, _scheme("valkey", "valkeys", "redis", "rediss")] | None = Field(
        None, description="`valkey://` or `valkeys://`. Unset, `up` starts a server."
    )


class MilvusSettings(Section):
    url: HttpUrl | None = Field(None, description="`http://` or `https://`. Unset, `up` starts Milvus Lite.")
    token: SecretStr | None = Field(None, description="`user:password`, or an API key.")
    lite: bool = Field(False, description="Whether the server at `url` is Milvus Lite.")


class KeyringSettings(Section):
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


class ErasureSettings(Section):
    tombstone_days: int = Field(
        0,
        ge=0,
        description="How long the keyed hash of an erased user id is kept, to refuse events from before "
        "the erasure. 0 is for ever.",
    )
    overdue_seconds: float = Field(
        3600.0, gt=0, description="An erasure that is open for longer makes the status unhealthy."
    )


class AuditSettings(Section):
    checkpoint_seconds: float = Field(300.0, gt=0, description="How often the log's heads are signed.")
    checkpoint_folder: FullPath | None = Field(
        None, description="Gets a copy of each checkpoint. Mount it from another host."
    )
    reconcile_seconds: float = Field(
        3600.0, gt=0, description="The pause between two comparisons of all of Milvus with Postgres."
    )


class ArchiveSettings(Section):
    path: FullPath | None = Field(None, description="For expired memories. The default is under the home.")
    url: HttpUrl | None = Field(None, description="An S3-compatible endpoint, to keep them there instead.")
    bucket: str | None = Field(None, description="An existing bucket at that endpoint.")
    region: str = Field("us-east-1", description="The bucket's region.")
    access_key: str | None = Field(None, description="For that endpoint.")
    secret_key: SecretStr | None = Field(None, description="For that endpoint.")


class MonitoringSettings(Section):
    log_format: Literal["json", "text"] = Field("json", description="Of the service's and workers' logs.")
    otlp_url: HttpUrl | None = Field(
        None, description="An OpenTelemetry collector's OTLP/HTTP address. Unset, no traces are made."
    )


class EmbedderSettings(Section):
    model: str = Field("ibm-granite/granite-embedding-107m-multilingual", description="A name or a folder.")
    url: HttpUrl | None = Field(None, description="An OpenAI-compatible endpoint to embed with instead.")
    api_key: SecretStr | None = Field(None, description="For that endpoint.")


class RerankerSettings(Section):
    model: str = Field("cross-encoder/ms-marco-MiniLM-L6-v2", description="Loaded at its first use.")


class ChatSettings(Section):
    url: HttpUrl | None = Field(None, description="An OpenAI-compatible endpoint. Unset, no model is used.")
    model: str | None = Field(None, description="The model's name at that endpoint.")
    api_key: SecretStr | None = Field(None, description="For that endpoint.")
    timeout: float = Field(60.0, gt=0, description="Seconds to wait for an answer.")
    context_tokens: int = Field(
        4096, ge=4096, description="The context that the endpoint gives the model. No prompt exceeds it."
    )


class ServiceSettings(Section):
    host: str = Field("127.0.0.1", description="The address that the HTTP API binds.")
    port: int = Field(8420, ge=1, le=65535, description="Unset, `up` takes another if this one is busy.")
    processes: int | None = Field(
        None,
        ge=1,
        le=256,
        description="That answer requests. Unset, one for each core of the CPU quota, up to four.",
    )
    requests_per_second: float = Field(
        2000.0,
        gt=0,
        description="The most for each tenant in one service, with bursts of ten seconds' worth. "
        "A tenant's policy can lower it.",
    )
    events_per_second: float = Field(20_000.0, gt=0, description="Likewise, for events over HTTP.")


class DownloadSettings(Section):
    conda_channel: HttpUrl | None = Field(None, description="A mirror of the conda-forge channel.")
    maven_repository: HttpUrl | None = Field(None, description="A mirror of Maven Central.")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MNEMOLOG_", env_nested_delimiter="_", env_nested_max_split=1, hide_input_in_errors=True
    )

    home: FullPath = Field(
        default_factory=lambda: home_of({}),
        description="All state of a local stack. The default is `mnemolog` in `$XDG_DATA_HOME` or "
        "`~/.local/share`.",
    )
    cache: FullPath = Field(
        default_factory=lambda: _default_cache({}),
        description="Downloads, shared by all homes. The default is `mnemolog` in `$XDG_CACHE_HOME` or "
        "`~/.cache`.",
    )
    kafka: KafkaSettings = KafkaSettings()
    postgres: PostgresSettings = PostgresSettings()
    connect: ConnectSettings = ConnectSettings()
    valkey: ValkeySettings = ValkeySettings()
    milvus: MilvusSettings = MilvusSettings()
    keyring: KeyringSettings = KeyringSettings()
    erasure: ErasureSettings = ErasureSettings()
    audit: AuditSettings = AuditSettings()
    archive: ArchiveSettings = ArchiveSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    embedder: EmbedderSettings = EmbedderSettings()
    reranker: RerankerSettings = RerankerSettings()
    chat: ChatSettings = ChatSettings()
    service: ServiceSettings = ServiceSettings()
    downloads: DownloadSettings = DownloadSettings()

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Only `load_settings` reads the environment, because it also says where the files are."""
        return (init_settings,)

    @property
    def keyring_path(self) -> Path:
        return self.keyring.path or self.home / "keyring" / "keyring.sqlite"


def fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    found: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            found |= {f"{name}.{inner}": each for inner, each in fields(type(field.default)).items()}
        else:
            found[name] = field
    return found


def variable(name: str) -> str:
    return "MNEMOLOG_" + name.replace(".", "_").upper()


def find_home(environ: Mapping[str, str]) -> Path:
    """The home alone, so that a stack can be stopped while another setting is wrong."""
    if environ.get("MNEMOLOG_CONFIG") and not environ.get("MNEMOLOG_HOME"):
        return load_settings(environ, resolved=False).home
    return home_of(environ).absolute()


def load_settings(environ: Mapping[str, str] | None = None, *, resolved: bool = True) -> Settings:
    """The environment, over the TOML file, over what the home's local stack runs with (if `resolved`)."""
    environ = os.environ if environ is None else environ
    named = environ.get("MNEMOLOG_CONFIG")
    file = Path(named).expanduser() if named else home_of(environ) / "mnemolog.toml"
    from_file = _read_toml(file) if named or file.exists() else {}
    if "home" in from_file and not named:
        raise SetupRequired(f"{file} lies in the home, so it cannot set `home`. Set MNEMOLOG_HOME.")
    from_environment = _read_environment(environ)
    values = {"home": home_of(environ), "cache": _default_cache(environ)} | from_file | from_environment
    stack_file = Path(str(values["home"])).expanduser() / RESOLVED_FILE
    if resolved:
        values = _read_resolved(stack_file, values) | values
    nested: dict[str, Any] = {}
    for name, value in values.items():
        section, _, key = name.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[key] = value
    try:
        return Settings(**nested)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            name = ".".join(map(str, fault["loc"][:2]))
            origin = f"`{name}` in {file if name in from_file else stack_file}" if name in values else name
            cause = fault["msg"].removeprefix("Value error, ")
            faults.append(f"{variable(name) if name in from_environment else origin}: {cause}")
        raise SetupRequired("Correct this setting. " + "; ".join(faults) + ".") from None


def _default_cache(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mnemolog"


def _dotted(sections: dict[str, Any]) -> Values:
    values: Values = {}
    for name, value in sections.items():
        values |= {f"{name}.{key}": value[key] for key in value} if isinstance(value, dict) else {name: value}
    return values


def _read_environment(environ: Mapping[str, str]) -> Values:
    known = {variable(name) for name in fields(Settings)}
    # Kubernetes sets variables such as MNEMOLOG_KAFKA_PORT, so only a near miss is taken for a mistake.
    for unknown in environ.keys() - known:
        if unknown.startswith("MNEMOLOG_") and (near := difflib.get_close_matches(unknown, known, 1, 0.95)):
            raise SetupRequired(f"{unknown} is not a setting. Did you mean {near[0]}?")
    # For a Service named `mnemolog` it sets two of ours to the Service's address, which no pod can bind.
    host, _, port = environ.get("MNEMOLOG_PORT", "").partition("tcp://")[2].rpartition(":")
    injected = {"MNEMOLOG_SERVICE_HOST": host.strip("[]"), "MNEMOLOG_SERVICE_PORT": port}
    source = EnvSettingsSource(Settings)
    source.env_vars = {
        key.lower(): environ[key] for key in known if environ.get(key, "") not in ("", injected.get(key))
    }
    return _dotted(source())


def _read_toml(file: Path) -> Values:
    try:
        values = _dotted(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SetupRequired(f"Cannot read the settings in {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupRequired(f"{file} is not UTF-8 text.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupRequired(f"{file} is not valid TOML: {error}.") from None
    names = fields(Settings)
    for name in sorted(values.keys() - names.keys()):
        near = difflib.get_close_matches(name, names, 1)
        hint = f" Did you mean `{near[0]}`?" if near else ""
        raise SetupRequired(f"`{name}` in {file} is not a setting.{hint}")
    return values


def _read_resolved(file: Path, given: Values) -> Values:
    try:
        values = json.loads(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SetupRequired(f"Cannot read {file}: {error.strerror}. Run as the stack's owner.") from None
    except ValueError:
        raise SetupRequired(f"{file} is damaged. Delete it, then run `mnemolog down` and `up`.") from None
    # What was resolved for one server (its credentials, `milvus.lite`) must not be applied to another.
    moved = {
        name.split(".")[0]
        for name, address in given.items()
        if name.endswith((".url", ".servers")) and address != values.get(name)
    }
    return {
        name: values[name] for name in fields(Settings) if name in values and name.split(".")[0] not in moved
    }
