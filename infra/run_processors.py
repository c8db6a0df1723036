"""Runs processors in this process."""

import logging
import os
import ssl
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import faust
import uvloop
from faust.auth import Credentials, OAuthCredentials

from mnemolog.infra.interpreter import tune_for_serving
from mnemolog.infra.monitoring import expose, start_monitoring
from mnemolog.infra.settings import KafkaSettings, Settings
from mnemolog.infra.wiring import Wiring, required, revealed
from mnemolog.infra.workers import PROCESSORS, WITH_CHAT_MODEL
from mnemolog.schemas.errors import InvalidRequest, SetupRequired
from mnemolog.schemas.network import is_loopback
from mnemolog.sinks import metrics
from mnemolog.sinks.cores import usable_cores
from mnemolog.stream_processors.processor import Processor
from mnemolog.stream_processors.runtime import Broker, run_processors

_NICENESS = 15
# A key takes 3 kB. Unlike the service, a worker keeps nothing beside it that is costly to load again.
_KEYS = 4_000


def run_worker(
    settings: Settings,
    names: Sequence[str],
    instance: str | None,
    ready_file: Path | None,
    metrics_port: int | None,
) -> None:
    if unknown := set(names) - set(PROCESSORS):
        raise InvalidRequest(f"There is no processor {min(unknown)}. Choose from: {', '.join(PROCESSORS)}.")
    names = [name for name in names or PROCESSORS if settings.chat.url or name not in WITH_CHAT_MODEL]
    if not names:
        raise SetupRequired("This processor needs a chat model: set chat.url and chat.model.")
    if in_background := names == ["embed"]:
        _lower_priority()
    start_monitoring(settings, "worker")
    expose(settings, metrics.PROCESS, metrics_port)
    wiring, kafka = Wiring(settings, usable_cores() if in_background else None), settings.kafka
    wiring.keyring.subjects.cache.capacity = _KEYS
    processors = [_build(wiring, name) for name in dict.fromkeys(names)]
    servers = required(kafka.servers, "kafka.servers")
    broker = Broker(servers, kafka.topics, _credentials(kafka), instance, settings.connect.poll_seconds)
    if "audit" in names and not settings.connect.managed:
        from mnemolog.infra.connector import watch_connector

        threading.Thread(target=watch_connector, args=(settings,), name="connector", daemon=True).start()

    def ready() -> None:
        tune_for_serving()
        if ready_file:
            ready_file.touch()

    uvloop.run(run_processors(processors, broker, wiring.database, ready))


def _lower_priority() -> None:
    """An embedder in a process of its own takes every core, but only while nothing else wants it."""
    os.nice(_NICENESS)
    # Linux first shares the cores among sessions, and only then by niceness within each.
    if os.getsid(0) == os.getpid():
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(_NICENESS), encoding="ascii")


def _build(wiring: Wiring, name: str) -> Processor:
    """Imports only what the processor needs: a worker's memory is mostly its libraries."""
    match name:
        case "ingest":
            from mnemolog.stream_processors.ingest.processor import Ingest

            return Ingest(wiring.stores)
        case "embed":
            from mnemolog.stream_processors.embed import Embed

            embedder = wiring.settings.embedder
            return Embed(wiring.stores, wiring.embedders, embedder.model, embedder.url)
        case "milvus":
            from mnemolog.stream_processors.milvus_sink import MilvusSink

            return MilvusSink(wiring.stores, wiring.vector_index)
        case "cache":
            from mnemolog.infra.wiring import build_cache_sink

            return build_cache_sink(wiring)
        case "erasure":
            from mnemolog.stream_processors.erasure import ErasureProcessor

            return ErasureProcessor(wiring.stores, wiring.terms)
        case "archive":
            from mnemolog.stream_processors.archive_sink import ArchiveSink

            return ArchiveSink(wiring.stores, wiring.archive)
        case "check":
            from mnemolog.stream_processors.second_check import SecondCheck

            return SecondCheck(wiring.stores, wiring.chat)
        case "audit":
            from mnemolog.infra.connector import slot_name
            from mnemolog.stream_processors.audit import AuditProcessor, Schedule

            kafka = wiring.settings.kafka
            slot = slot_name(kafka.prefix) if kafka.retention_days else None
            return AuditProcessor(
                wiring.stores,
                wiring.vector_index,
                Schedule(**wiring.settings.audit.model_dump(), trim_slot=slot),
            )
        case "upkeep":
            from mnemolog.stream_processors.upkeep.processor import Upkeep

            return Upkeep(wiring.stores, wiring.archive)
        case "distil":
            from mnemolog.stream_processors.distil.processor import Distil

            return Distil(wiring.stores, required(wiring.chat, "chat.url"))
    raise AssertionError(name)


def _credentials(kafka: KafkaSettings) -> Credentials | None:
    context = None
    if kafka.security_protocol.endswith("SSL"):
        context = ssl.create_default_context(cafile=kafka.ca_file)
        if kafka.cert_file is not None:
            context.load_cert_chain(kafka.cert_file, kafka.key_file)
    if kafka.security_protocol.startswith("SASL"):
        if is_loopback(f"//{kafka.servers}"):  # Else it warns of this at every connection.
            logging.getLogger("aiokafka.conn").addFilter(lambda record: "in the clear" not in str(record.msg))
        if kafka.sasl_mechanism == "OAUTHBEARER":
            from mnemolog.infra.kafka_tokens import TokenProvider

            return OAuthCredentials(oauth_cb=TokenProvider(kafka), ssl_context=context)
        return faust.SASLCredentials(
            username=kafka.username,
            password=revealed(kafka.password),
            ssl_context=context,
            mechanism=kafka.sasl_mechanism,
        )
    return faust.SSLCredentials(context) if context else None
