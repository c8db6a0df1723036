"""The one place where settings become stores and models. Each is made, and imported, at its first use."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from pydantic import SecretStr

from mnemolog.infra.settings import Settings, variable
from mnemolog.schemas.erasure import Terms
from mnemolog.schemas.errors import SetupRequired
from mnemolog.sinks.cores import usable_cores
from mnemolog.sinks.kafka import Kafka
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.mirror import Mirrored
from mnemolog.sinks.keyring.store import SqliteStore, Store
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.in_flight import InFlight
from mnemolog.sinks.postgres.policies import Policies
from mnemolog.sinks.postgres.spaces import Spaces
from mnemolog.sinks.stores import Stores

if TYPE_CHECKING:
    from mnemolog.language.chat import ChatModel
    from mnemolog.language.embedders import Embedders
    from mnemolog.recall.engine import Audit, Recall
    from mnemolog.sinks.archive import Archive
    from mnemolog.sinks.cache.turns import TurnCache
    from mnemolog.sinks.milvus import VectorIndex
    from mnemolog.stream_processors.processor import Processor

Value = TypeVar("Value")


def required(value: Value | None, name: str) -> Value:
    if value is None:
        raise SetupRequired(f"No stack is running here: run `mnemolog up --detach`, or set {variable(name)}.")
    return value


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


class Wiring:
    def __init__(self, settings: Settings, embedder_threads: int | None = None) -> None:
        self.settings = settings
        # One core stays free for live writes and reads.
        self._embedder_threads = embedder_threads or max(1, usable_cores() - 1)

    @cached_property
    def database(self) -> Database:
        return Database(required(revealed(self.settings.postgres.url), "postgres.url"))

    @cached_property
    def keyring(self) -> Keyring:
        return open_keyring(self.settings)

    @cached_property
    def policies(self) -> Policies:
        return Policies(self.database)

    @cached_property
    def spaces(self) -> Spaces:
        return Spaces(self.database)

    @cached_property
    def stores(self) -> Stores:
        settings = self.settings.kafka
        required(settings.servers, "kafka.servers")
        kafka = Kafka(settings.client_config(), settings.topics)
        return Stores(
            kafka, self.database, self.keyring, self.policies, self.spaces, InFlight(self.database.url)
        )

    @cached_property
    def vector_index(self) -> "VectorIndex":
        from mnemolog.sinks.milvus import VectorIndex

        milvus = self.settings.milvus
        url = required(milvus.url, "milvus.url")
        return VectorIndex(url, revealed(milvus.token), milvus.lite, self.settings.kafka.prefix)

    @cached_property
    def embedders(self) -> "Embedders":
        from mnemolog.language.embedders import Embedders

        return Embedders(
            self.settings.cache, revealed(self.settings.embedder.api_key), self._embedder_threads
        )

    @cached_property
    def chat(self) -> "ChatModel | None":
        from mnemolog.language.chat import ChatModel

        chat = self.settings.chat
        if chat.url is None:
            return None
        if chat.model is None:
            raise SetupRequired("chat.url is set, so chat.model must name a model at that endpoint.")
        return ChatModel(
            chat.url, chat.model, revealed(chat.api_key), chat.timeout, context_tokens=chat.context_tokens
        )

    @cached_property
    def archive(self) -> "Archive":
        return open_archive(self.settings)

    @cached_property
    def terms(self) -> Terms:
        settings, erasure = self.settings, self.settings.erasure
        days = settings.kafka.retention_days, settings.keyring.backup_days, erasure.tombstone_days
        return Terms(*days, erasure.overdue_seconds, settings.milvus.lite)

    def close(self) -> None:
        made = vars(self)
        if "stores" in made:
            self.stores.kafka.close()
            self.stores.in_flight.close()
        for name in ("vector_index", "database", "keyring"):
            if name in made:
                made[name].close()


def open_keyring(settings: Settings) -> Keyring:
    return Keyring(Mirrored(_keyring_store(settings), settings.keyring.ledger_mirror))


def _keyring_store(settings: Settings) -> Store:
    file = SqliteStore(settings.keyring_path)
    if settings.keyring.url is None:
        return file
    if settings.keyring_path.exists() and file.retired() is None:
        raise SetupRequired(
            f"keyring.url is set, but the keyring is still in {settings.keyring_path}. "
            "Run `mnemolog keyring move`."
        )
    return open_vault(settings)


def open_vault(settings: Settings, *, moving: bool = False) -> Store:
    from mnemolog.sinks.keyring.vault import VaultStore
    from mnemolog.sinks.keyring.vault_api import VaultAddress

    given = settings.keyring
    if given.url is None or not (given.token or given.token_file):
        raise SetupRequired(
            "Vault needs MNEMOLOG_KEYRING_URL, and MNEMOLOG_KEYRING_TOKEN or MNEMOLOG_KEYRING_TOKEN_FILE."
        )
    token = given.token.get_secret_value().strip() if given.token and not given.token_file else None
    address = VaultAddress(
        given.url, given.mount, given.folder, token, given.token_file, given.namespace, given.ca_file
    )
    return VaultStore(address, moving=moving)


def open_archive(settings: Settings) -> "Archive":
    from mnemolog.sinks.archive import Archive
    from mnemolog.sinks.archive.bucket import Bucket, BucketAddress
    from mnemolog.sinks.archive.folder import Folder

    given = settings.archive
    if given.url is None:
        return Archive(Folder(given.path or settings.home / "archive"))
    if not (given.bucket and given.access_key and given.secret_key):
        raise SetupRequired("archive.url needs archive.bucket, archive.access_key and archive.secret_key.")
    keys = given.access_key, given.secret_key.get_secret_value()
    return Archive(Bucket(BucketAddress(given.url, given.bucket, settings.kafka.prefix, given.region, *keys)))


def build_cache(wiring: Wiring) -> "TurnCache":
    from mnemolog.sinks.cache.turns import TurnCache

    settings = wiring.settings
    return TurnCache(required(revealed(settings.valkey.url), "valkey.url"), settings.kafka.prefix)


def build_cache_sink(wiring: Wiring) -> "Processor":
    from mnemolog.stream_processors.cache_sink import CacheSink

    return CacheSink(wiring.stores, build_cache(wiring))


def build_recall(wiring: Wiring, audit: "Audit") -> "Recall":
    from mnemolog.language.models import load_reranker
    from mnemolog.recall.cache.subjects import SubjectCache
    from mnemolog.recall.engine import Recall
    from mnemolog.recall.optional_models import OptionalModels
    from mnemolog.recall.search.vector_search import VectorSearch

    settings, subjects, embedders = wiring.settings, wiring.keyring.subjects, wiring.embedders
    return Recall(
        database=wiring.database,
        subjects=subjects,
        policy_of=wiring.policies.get,
        cache=SubjectCache(subjects.cache),
        turn_cache=build_cache(wiring),
        vectors=VectorSearch(
            wiring.database,
            wiring.vector_index,
            wiring.spaces.active,
            lambda space: embedders.get(space.model, space.url),
        ),
        models=OptionalModels(partial(load_reranker, settings.reranker.model, settings.cache), wiring.chat),
        audit=audit,
        clock=wiring.policies.now,
    )
