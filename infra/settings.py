"""Every setting, from the environment (`MNEMOLOG_KAFKA_SERVERS`) or a TOML file (`[kafka] servers`)."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from mnemolog.schemas.topics import Topics


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Kafka(Section):
    servers: str | None = Field(None, description="Bootstrap servers. Unset, `up` starts a broker.")
    public_servers: str | None = Field(None, description="What producers are told, if it differs.")
    prefix: str = Field("mnemolog", description="Starts the name of every topic and consumer group.")
    partitions: int = Field(8, description="Of each topic, fixed at its creation.")
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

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
    url: SecretStr | None = Field(None, description="A libpq URL. Unset, `up` starts a server.")


class Connect(Section):
    url: str | None = Field(None, description="Kafka Connect's REST API. Unset, `up` starts a worker.")


class Valkey(Section):
    url: SecretStr | None = Field(None, description="`valkey://` or `valkeys://`. Unset, `up` starts one.")


class Milvus(Section):
    url: str | None = Field(None, description="Unset, `up` starts Milvus Lite.")
    token: SecretStr | None = None
    lite: bool = Field(False, description="Whether the server at `url` is Milvus Lite.")


class Keyring(Section):
    path: Path | None = Field(None, description="The SQLite file. The default is under the home.")


class Embedder(Section):
    model: str = Field("ibm-granite/granite-embedding-107m-multilingual", description="A name or a folder.")
    url: str | None = Field(None, description="An OpenAI-compatible endpoint to embed with instead.")
    api_key: SecretStr | None = None


class Reranker(Section):
    model: str = Field("cross-encoder/ms-marco-MiniLM-L6-v2", description="Loaded at its first use.")


class Chat(Section):
    url: str | None = Field(None, description="An OpenAI-compatible endpoint. Unset, no model is used.")
    model: str | None = None
    api_key: SecretStr | None = None
    timeout: float = 60.0


class Service(Section):
    host: str = "127.0.0.1"
    port: int = 8420


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="MNEMOLOG_", env_nested_delimiter="_", env_nested_max_split=1, extra="ignore"
    )

    home: Path = Path.home() / ".local/share/mnemolog"
    cache: Path = Path.home() / ".cache/mnemolog"
    kafka: Kafka = Kafka()
    postgres: Postgres = Postgres()
    connect: Connect = Connect()
    valkey: Valkey = Valkey()
    milvus: Milvus = Milvus()
    keyring: Keyring = Keyring()
    embedder: Embedder = Embedder()
    reranker: Reranker = Reranker()
    chat: Chat = Chat()
    service: Service = Service()

    @property
    def keyring_path(self) -> Path:
        return self.keyring.path or self.home / "keyring" / "keyring.sqlite"


def load_settings() -> Settings:
    return Settings()
