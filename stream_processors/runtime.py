"""Runs processors as Faust agents, acknowledging a record only after its effects are committed.

By default Faust drops the record or batch on which an agent raises. So the agent only feeds a bounded
queue, and one task handles whatever is in it, retries in place, and acknowledges afterwards.
"""

import asyncio
import logging
import signal
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import faust
import mode
from faust.types import EventT, Message, StreamT

from mnemolog.schemas.errors import describe_failure
from mnemolog.schemas.network import backoff
from mnemolog.schemas.topics import Topics
from mnemolog.sinks import metrics, tracing
from mnemolog.sinks.kafka import KafkaMessage
from mnemolog.sinks.postgres.database import Database
from mnemolog.stream_processors.processor import Processor
from mnemolog.stream_processors.vitals import Vitals

_MAX_RETRY_SECONDS = 2.0
_STOP_SECONDS = 3.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Broker:
    servers: str
    topics: Topics
    credentials: Any = None  # Faust's, for TLS and SASL
    # A worker that keeps this name across restarts gets its partitions back with no wait.
    instance: str | None = None
    poll_seconds: float = 0.0  # Debezium's


class _Item(NamedTuple):
    stream: StreamT[bytes]
    event: EventT[bytes]
    record: KafkaMessage


class Agent:
    """One processor, with a Faust app and so a consumer group of its own."""

    def __init__(self, processor: Processor, broker: Broker) -> None:
        self._processor, self._vitals = processor, Vitals(processor)
        self._gather_seconds = processor.gather_polls * broker.poll_seconds
        self._thread = ThreadPoolExecutor(1, processor.name)
        self._queue: asyncio.Queue[_Item] = asyncio.Queue(processor.max_batch_records)
        self._assigned, self._behind, self._gathered = asyncio.Event(), asyncio.Event(), asyncio.Event()
        # Faust makes a folder for its tables as it starts, by default in the working directory. It has none.
        self._folder = TemporaryDirectory(prefix="mnemolog-")
        # Kafka gives a returning static member its old partitions, even if it now asks for other topics.
        subscription = zlib.crc32(" ".join(processor.topics).encode())
        self.app = faust.App(
            broker.topics.group(processor.name),
            broker=[f"kafka://{server.strip()}" for server in broker.servers.split(",")],
            broker_credentials=broker.credentials,
            consumer_group_instance_id=broker.instance and f"{broker.instance}-{subscription:08x}",
            agent_supervisor=mode.CrashingSupervisor,
            datadir=self._folder.name,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            key_serializer="raw",
            value_serializer="raw",
            broker_session_timeout=10,
            broker_heartbeat_interval=2,
            broker_request_timeout=30,
            broker_rebalance_timeout=25,
            broker_commit_interval=1,
            broker_max_poll_records=processor.max_batch_records,
            consumer_max_fetch_size=processor.fetch_bytes,
            stream_buffer_maxsize=processor.max_batch_records,
            stream_recovery_delay=0,
            # During an outage the queue stays full. Records left unacknowledged are read again.
            stream_wait_empty=False,
        )
        self.app.agent(self.app.topic(*processor.topics), name=processor.name)(self._feed)
        self.app.on_rebalance_complete.connect(self._on_assigned, weak=False)

    async def start(self) -> None:
        """Returns once the processor is ready and has its share of the partitions."""
        with self._folder:
            await asyncio.gather(self._call(self._processor.start), self.app.start())
        await self._assigned.wait()

    async def work(self) -> None:
        while True:
            items = [await self._queue.get()]
            await self._gather()
            size = items[0].event.message.serialized_value_size
            while size < self._processor.max_batch_bytes and not self._queue.empty():
                items.append(self._queue.get_nowait())
                size += items[-1].event.message.serialized_value_size
            messages, started = [item.event.message for item in items], time.time_ns()
            # 1. Commit the effects. 2. Acknowledge. A crash between the two repeats the batch.
            records = [item.record for item in items]
            await self._call(partial(self._processor.handle, records), records[0].timestamp)
            for stream, event, _ in items:
                await stream.ack(event)
            self._observe(messages, started)
            if self._processor.behind:
                self._behind.set()

    async def keep_time(self) -> None:
        while True:
            if not self._processor.behind:
                self._behind.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._processor.tick_seconds):
                        await self._behind.wait()
            await self._call(self._processor.tick)

    async def watch(self, database: Database) -> None:
        while not self.app.crashed:
            if self._vitals.is_news(fault := self._vitals.fault()):
                await asyncio.to_thread(self._vitals.report, database, fault)
            if self._vitals.is_held_up():
                await asyncio.to_thread(self._vitals.unblock, database)
            await asyncio.sleep(1)
        raise RuntimeError(f"Faust stopped the {self._processor.name} processor")

    async def _gather(self) -> None:
        """A batch of a hundred costs a store's sink little more than a batch of one."""
        if self._gather_seconds:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._gather_seconds):
                    await self._gathered.wait()
        self._gathered.clear()

    def _observe(self, messages: Sequence[Message], started_ns: int) -> None:
        name, now = self._processor.name, time.time()
        metrics.records.labels(name).inc(len(messages))
        metrics.batches.labels(name).observe(now - started_ns / 1e9)
        metrics.delays.labels(name).observe(now - messages[0].timestamp)
        parents = (dict(message.headers or ()).get(tracing.HEADER) for message in messages)
        tracing.handled(name, parents, started_ns)

    async def _feed(self, stream: StreamT[bytes]) -> None:
        unacknowledged = stream.noack()  # type: ignore[attr-defined]
        async for event in unacknowledged.events():
            message = event.message
            record = KafkaMessage(
                message.topic,
                message.partition,
                message.offset,
                message.key,
                message.value,
                message.timestamp,
            )
            await self._queue.put(_Item(unacknowledged, event, record))
            if self._processor.arrive(record) or self._queue.full():
                self._gathered.set()

    async def _on_assigned(self, *_: object, **__: object) -> None:
        self._processor.assign({place.partition for place in self.app.consumer.assignment()})
        self._assigned.set()

    async def _call(self, call: Callable[[], None], since: float | None = None) -> None:
        """Until it succeeds: an outage of a store must lose nothing."""
        with self._vitals.calling(since) as state:
            for failures in count(1):
                try:
                    await asyncio.get_running_loop().run_in_executor(self._thread, call)
                    return
                except Exception as error:  # noqa: BLE001
                    metrics.retries.labels(self._processor.name).inc()
                    if state.failure != (failure := describe_failure(error)):
                        logger.warning("%s will retry: %s", self._processor.name, failure)
                    state.failure = failure
                await asyncio.sleep(backoff(failures, first=0.05, most=_MAX_RETRY_SECONDS))


async def run_processors(
    processors: Sequence[Processor], broker: Broker, database: Database, ready: Callable[[], None]
) -> None:
    """Until SIGTERM or SIGINT. Raises if Faust crashes, so that the process ends and is started again."""
    agents = [Agent(processor, broker) for processor in processors]
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async def serve(agent: Agent, started: asyncio.Event) -> None:
        await agent.start()
        started.set()
        await asyncio.gather(agent.work(), agent.keep_time())

    async def announce() -> None:
        for event in started:
            await event.wait()
        ready()
        await stopping.wait()

    started = [asyncio.Event() for _ in agents]
    jobs = [announce(), *map(serve, agents, started), *(agent.watch(database) for agent in agents)]
    tasks = [asyncio.ensure_future(job) for job in jobs]
    done, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in running:
        task.cancel()
    await asyncio.wait([asyncio.ensure_future(agent.app.stop()) for agent in agents], timeout=_STOP_SECONDS)
    done.pop().result()
