"""One process of the HTTP service, as `service_processes` starts it."""

import asyncio
import logging
import pickle
import shutil
import signal
import socket
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import uvicorn
from pydantic import SecretStr

from mnemolog.compliance.audit.read_audit import ReadAudit
from mnemolog.infra.health import health_checks
from mnemolog.infra.interpreter import tune_for_serving
from mnemolog.infra.monitoring import expose, start_monitoring
from mnemolog.infra.service_processes import CLOSED, READY, Assignment
from mnemolog.infra.settings import KafkaSettings
from mnemolog.infra.topics import AGENT, COMPLIANCE
from mnemolog.infra.wiring import Wiring, build_cache, build_recall, required
from mnemolog.perception.guard.verdicts import concern_in
from mnemolog.schemas.errors import MnemologError, ServiceUnavailable
from mnemolog.schemas.lease import KafkaLogin
from mnemolog.schemas.policy.guard import GuardPolicy
from mnemolog.service.app import create_app
from mnemolog.service.connections import Connection
from mnemolog.service.context import Context
from mnemolog.service.gauges import Gauges
from mnemolog.service.health import Health
from mnemolog.service.limits import Limits
from mnemolog.service.shared import Shared
from mnemolog.service.writes import Writes
from mnemolog.sinks.cache.session_state import SessionStateCache

# A model that is still being downloaded must not keep writes and keyword search from being served.
_WARM_UP_SECONDS = 15.0

logger = logging.getLogger("mnemolog.service")


class _Server(uvicorn.Server):
    """Listens on no port: its connections come over the channel."""

    def __init__(self, config: uvicorn.Config, given: Assignment, warm: threading.Event) -> None:
        super().__init__(config)
        self._channel, self._folder = socket.socket(fileno=given.channel), given.shared_file.parent
        self._warm = warm
        self._opening: set[asyncio.Task[None]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.to_thread(self._warm.wait, _WARM_UP_SECONDS)
        await super().startup([])
        asyncio.get_running_loop().add_reader(self._channel, self._receive)
        self._say(READY)

    def _receive(self) -> None:
        try:
            said, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        except ConnectionError:
            said, descriptors = b"", []
        if descriptors:
            task = asyncio.create_task(self._open(socket.socket(fileno=descriptors[0])))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)
        elif said:
            logger.error("A connection was dropped: this process has too many open files")
            self._say(CLOSED)
        else:  # the first process was killed
            asyncio.get_running_loop().remove_reader(self._channel)
            shutil.rmtree(self._folder, ignore_errors=True)
            signal.raise_signal(signal.SIGTERM)

    async def _open(self, accepted: socket.socket) -> None:
        connection = Connection(self.config, self.server_state, self.lifespan.state)
        connection.on_close = partial(self._say, CLOSED)
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, accepted)
        except OSError:  # its client has left
            accepted.close()
            self._say(CLOSED)

    def _say(self, word: bytes) -> None:
        with suppress(OSError):
            self._channel.send(word, socket.MSG_DONTWAIT)


def serve(given: Assignment) -> None:
    settings, warm = given.settings, threading.Event()
    start_monitoring(settings, "service")
    with closing(Wiring(settings, embedder_threads=1)) as wiring:
        with suppress(ServiceUnavailable):  # an outage is waited out; a wrong keyring is not
            wiring.stores.check_keyring()
        context = build_context(wiring, given.shared_file)
        threading.Thread(target=_warm_up, args=(wiring, context, warm), name="warm-up", daemon=True).start()
        expose(settings, context.gauges, given.metrics_port)
        # No access log: query strings hold user ids.
        config = uvicorn.Config(
            create_app(context, tune_for_serving),
            http=Connection,
            access_log=False,
            log_config=None,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        _Server(config, given, warm).run()


def build_context(wiring: Wiring, shared_file: Path) -> Context:
    settings, stores = wiring.settings, wiring.stores
    audit, cache = ReadAudit(stores), build_cache(wiring)
    health, shared = Health(stores, health_checks(wiring, cache)), Shared(shared_file)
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
        gauges=Gauges(stores, health, shared_file.parent),
        limits=Limits(lambda tenant: stores.policies.get(tenant).limits, *rates, shared),
        shared=shared,
        kafka_servers=settings.kafka.public_servers or required(settings.kafka.servers, "kafka.servers"),
        agent_login=_login(settings.kafka, AGENT, settings.kafka.agent_password),
        compliance_login=_login(settings.kafka, COMPLIANCE, settings.kafka.compliance_password),
    )


def _login(kafka: KafkaSettings, user: str, password: SecretStr | None) -> KafkaLogin | None:
    if password is None:
        return None
    shared = kafka.model_dump(include={"security_protocol", "sasl_mechanism"})
    return KafkaLogin(username=user, password=password.get_secret_value(), **shared)


def _warm_up(wiring: Wiring, context: Context, done: threading.Event) -> None:
    """So that no recall waits for a model to load, also after `reembed`. A failure shows as `degraded`."""
    warm, configured = set[str](), wiring.settings.embedder
    concern_in("ready 好了", "user", GuardPolicy())
    while True:
        with suppress(MnemologError):
            urls = {space.model: space.url for space in wiring.spaces.all()}
            for model, url in (urls or {configured.model: configured.url}).items():
                if url is None and model not in warm:
                    context.recall.vectors.calibrate(wiring.embedders.get(model, None), model, None)
                    warm.add(model)
        if not done.is_set():
            with suppress(MnemologError):
                wiring.vector_index.ping()
            done.set()
        time.sleep(2)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches every process, and needs no traceback
    try:
        serve(pickle.load(sys.stdin.buffer))
    except MnemologError as error:
        sys.exit(f"error: {error}")
