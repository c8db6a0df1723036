"""Runs the HTTP service in this process."""

import threading
import time
from contextlib import closing, suppress
from functools import partial

import uvicorn
from pydantic import SecretStr

from mnemolog.compliance.audit.read_audit import ReadAudit
from mnemolog.compliance.erasure.request import erasures_health
from mnemolog.infra.connector import connector_health
from mnemolog.infra.interpreter import tune_for_serving
from mnemolog.infra.monitoring import expose, start_monitoring
from mnemolog.infra.settings import KafkaSettings, Settings
from mnemolog.infra.topics import AGENT, COMPLIANCE
from mnemolog.infra.wiring import Wiring, build_cache, build_recall, required
from mnemolog.perception.guard.verdicts import concern_in
from mnemolog.schemas.errors import MnemologError, ServiceUnavailable
from mnemolog.schemas.lease import KafkaLogin
from mnemolog.schemas.policy.guard import GuardPolicy
from mnemolog.schemas.status import Part
from mnemolog.service.app import create_app
from mnemolog.service.connections import Connection
from mnemolog.service.context import Context
from mnemolog.service.gauges import Gauges
from mnemolog.service.health import Check, Health
from mnemolog.service.limits import Limits
from mnemolog.service.writes import Writes
from mnemolog.sinks.cache.session_state import SessionStateCache


def serve(settings: Settings, metrics_port: int | None) -> None:
    start_monitoring(settings, "service")
    with closing(Wiring(settings, embedder_threads=1)) as wiring:
        with suppress(ServiceUnavailable):  # an outage is waited out; a wrong keyring is not
            wiring.stores.check_keyring()
        context = build_context(wiring)
        app = create_app(context, tune_for_serving)
        expose(settings, context.gauges, metrics_port)
        threading.Thread(target=_warm_up, args=(wiring, context), name="warm-up", daemon=True).start()
        # No access log: query strings hold user ids.
        uvicorn.run(
            app,
            host=settings.service.host,
            port=settings.service.port,
            http=Connection,
            access_log=False,
            log_config=None,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )


def build_context(wiring: Wiring) -> Context:
    settings, stores = wiring.settings, wiring.stores
    audit, cache = ReadAudit(stores), build_cache(wiring)
    checks: dict[str, Check] = {
        "connector": partial(connector_health, settings),
        "valkey": cache.ping,
        "milvus": wiring.vector_index.ping,
        "erasures": partial(erasures_health, stores.keyring, wiring.terms),
        "embedder": partial(_embedder_health, wiring),
    }
    health = Health(stores, checks)
    rates = settings.service.requests_per_second, settings.service.events_per_second
    return Context(
        stores=stores,
        writes=Writes(stores),
        recall=build_recall(wiring, audit.recalled),
        audit=audit,
        session_state=SessionStateCache(cache),
        turns=cache,
        archive=wiring.archive,
        terms=wiring.terms,
        index=wiring.vector_index,
        health=health,
        gauges=Gauges(stores, health),
        limits=Limits(lambda tenant: stores.policies.get(tenant).limits, *rates),
        kafka_servers=settings.kafka.public_servers or required(settings.kafka.servers, "kafka.servers"),
        agent_login=_login(settings.kafka, AGENT, settings.kafka.agent_password),
        compliance_login=_login(settings.kafka, COMPLIANCE, settings.kafka.compliance_password),
    )


def _login(kafka: KafkaSettings, user: str, password: SecretStr | None) -> KafkaLogin | None:
    if password is None:
        return None
    shared = kafka.model_dump(include={"security_protocol", "sasl_mechanism"})
    return KafkaLogin(username=user, password=password.get_secret_value(), **shared)


def _embedder_health(wiring: Wiring) -> Part:
    space, configured = wiring.spaces.active(), wiring.settings.embedder
    if space is None:
        return Part(healthy=False, detail="no embed worker has started yet")
    differs = "model" in configured.model_fields_set and configured.model != space.model
    return Part(healthy=True, detail=space.mismatch(configured.model) if differs else space.model)


def _warm_up(wiring: Wiring, context: Context) -> None:
    """So that no recall waits for a model to load, also after `reembed`. A failure shows as `degraded`."""
    warm, configured = set[str](), wiring.settings.embedder
    concern_in("ready 好了", "user", GuardPolicy())
    with suppress(MnemologError):
        wiring.vector_index.ping()
    while True:
        with suppress(MnemologError):
            urls = {space.model: space.url for space in wiring.spaces.all()}
            for model, url in (urls or {configured.model: configured.url}).items():
                if url is None and model not in warm:
                    context.recall.vectors.calibrate(wiring.embedders.get(model, None), model, None)
                    warm.add(model)
        time.sleep(2)
