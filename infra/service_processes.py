"""Runs the service as several processes. This one accepts each connection, and hands it to the least busy.

With a socket that all listen on, one process often wins most of the connections, and keeps them for as long
as their clients do. Here a lone client also stays with the first process, whose caches are warm.
"""

import logging
import os
import pickle
import select
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mnemolog.infra.monitoring.logs import start_logging
from mnemolog.infra.settings import Settings
from mnemolog.schemas.errors import SetupRequired
from mnemolog.service import shared
from mnemolog.sinks.cores import usable_cores

# Each process has its own model, caches and connections to Postgres.
MOST_BY_DEFAULT = 4
# What a process sends on its channel: once when it can answer, and then for each connection that ends.
READY, CLOSED = b"r", b"c"
_BACKLOG = 2048
_STOP_SECONDS = 8.0
_MEMORY_FOLDER = Path("/dev/shm")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Assignment:
    """What a process is given on its standard input."""

    settings: Settings
    channel: int  # a file descriptor
    shared_file: Path  # beside the files of the metrics
    metrics_port: int | None


class _Process:
    def __init__(self, settings: Settings, shared_file: Path, metrics_port: int | None) -> None:
        self.metrics_port, self.ready, self.connections = metrics_port, False, 0
        self.channel, theirs = socket.socketpair()
        self.channel.setblocking(False)
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", "mnemolog.infra.run_service"],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PROMETHEUS_MULTIPROC_DIR": str(shared_file.parent)},
            )
            assert self.child.stdin is not None
            with self.child.stdin as given:
                pickle.dump(Assignment(settings, theirs.fileno(), shared_file, metrics_port), given)

    def listen(self) -> bool:
        """False once it has ended."""
        try:
            said = self.channel.recv(65_536)
        except ConnectionError:
            return False
        self.ready |= READY in said
        self.connections -= said.count(CLOSED)
        return bool(said)

    def take(self, connection: socket.socket) -> bool:
        try:
            socket.send_fds(self.channel, [b"."], [connection.fileno()])
        except OSError:  # it has just ended, or has stopped reading
            return False
        self.connections += 1
        return True

    def finish(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(_STOP_SECONDS)
        self.child.kill()
        self.channel.close()
        return self.child.wait()


def serve(settings: Settings, metrics_port: int | None) -> int:
    """Returns the exit status. A process that ends is replaced, unless it could not even start."""
    start_logging(settings.monitoring.log_format == "json")
    count = settings.service.processes or min(usable_cores(), MOST_BY_DEFAULT)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    processes: list[_Process] = []
    place = _MEMORY_FOLDER if os.access(_MEMORY_FOLDER, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="mnemolog-", dir=place) as folder:
        shared_file = Path(folder, "shared")
        shared_file.write_bytes(bytes(shared.SIZE))
        try:
            with _bound(settings.service.host, settings.service.port) as listener:
                for number in range(count):
                    processes.append(_Process(settings, shared_file, None if number else metrics_port))
                ended = _dispatch(listener, processes, awaited=all)
                while ended.ready:
                    logger.error("A process of the service ended with code %d; replacing it", ended.finish())
                    processes[processes.index(ended)] = _Process(settings, shared_file, ended.metrics_port)
                    ended = _dispatch(listener, processes, awaited=any)
                return max(ended.finish(), 1)
        except KeyboardInterrupt:
            return 0
        finally:
            for each in (signal.SIGTERM, signal.SIGINT):
                signal.signal(each, signal.SIG_IGN)
            for process in processes:
                process.child.terminate()
            for process in processes:
                process.finish()


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.setblocking(False)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SetupRequired(f"Cannot serve on {host}, port {port}: {error.strerror}.") from None
    return listener


def _dispatch(
    listener: socket.socket, processes: list[_Process], awaited: Callable[[Iterable[bool]], bool]
) -> _Process:
    """From when `all` or `any` of the processes are ready until one ends, which it returns."""
    with selectors.DefaultSelector() as selector:
        for process in processes:
            selector.register(process.channel, selectors.EVENT_READ, process)
        while True:
            if listener not in selector.get_map() and awaited(process.ready for process in processes):
                listener.listen(_BACKLOG)
                selector.register(listener, selectors.EVENT_READ)
            calling: list[_Process | None] = [key.data for key, _ in selector.select()]
            for process in filter(None, calling):
                if not process.listen():
                    return process
            if None in calling:
                _hand_over(listener, [process for process in processes if process.ready])


def _hand_over(listener: socket.socket, processes: list[_Process]) -> None:
    with suppress(BlockingIOError, ConnectionError), listener.accept()[0] as connection:
        processes.sort(key=lambda process: process.connections)
        if not any(process.take(connection) for process in processes):
            # A burst has filled every channel. Later connections wait in the backlog meanwhile.
            select.select([], [process.channel for process in processes], [], _STOP_SECONDS)
            any(process.take(connection) for process in processes)
