"""Every setting, from the environment (`MNEMOLOG_KAFKA_SERVERS`) or a TOML file (`[kafka] servers`)."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, ValidationError

from mnemolog.infra import settings_sources as sources
from mnemolog.infra.settings_servers import (
    Connect,
    FullPath,
    HttpUrl,
    Keyring,
    Milvus,
    Postgres,
    Section,
    Valkey,
)
from mnemolog.infra.settings_servers import Kafka as Kafka
from mnemolog.schemas.errors import SetupRequired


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


class Archive(Section):
    path: FullPath | None = Field(None, description="For expired memories. The default is under the home.")
    url: HttpUrl | None = Field(None, description="An S3-compatible endpoint, to keep them there instead.")
    bucket: str | None = Field(None, description="An existing bucket at that endpoint.")
    region: str = Field("us-east-1", description="The bucket's region.")
    access_key: str | None = Field(None, description="For that endpoint.")
    secret_key: SecretStr | None = Field(None, description="For that endpoint.")


class Monitoring(Section):
    log_format: Literal["json", "text"] = Field("json", description="Of the service's and workers' logs.")
    otlp_url: HttpUrl | None = Field(
        None, description="An OpenTelemetry collector's OTLP/HTTP address. Unset, no traces are made."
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
    archive: Archive = Archive()
    monitoring: Monitoring = Monitoring()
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
