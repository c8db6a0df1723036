"""Clients of the real stack, and a relay in front of it that a test can cut."""

import asyncio
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from mnemolog import AsyncClient, Client
from tests.unit.producers.conftest import Awaited


@pytest.fixture(scope="session")
def keys(stack):
    """By role, in a tenant of these tests' own."""
    return {role: stack.key("sdk", f"sdk-{role}", role) for role in ("admin", "writer", "reader")}


@pytest.fixture
def client(stack, keys):
    with Client(stack.url, keys["admin"], timeout=30) as client:
        yield client


@pytest.fixture(params=["blocking", "async"])
def connect(request, stack, keys):
    """Makes a `Client`, or an `AsyncClient` behind blocking methods."""
    made = []

    def make(url=None, key=None, **options):
        kind = Client if request.param == "blocking" else AsyncClient
        client = kind(url or stack.url, key or keys["admin"], **{"timeout": 30} | options)
        made.append(client if kind is Client else Awaited(client, runner))
        return made[-1]

    with asyncio.Runner() as runner:
        yield make
        for client in made:
            client.close()


class Relay:
    """Passes TCP on to the service. It can hold everything up, or lose an answer on its way back."""

    def __init__(self, target):
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.flowing = threading.Event()
        self.flowing.set()
        self.answers_to_lose = 0
        self.statuses = []
        self.passed = b""
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._hang_up(*self._sockets)
        self.flowing.set()
        for each in self._sockets:
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self.flowing.wait()
                self.passed += data
                if data.startswith(b"HTTP/1.1 "):
                    self.statuses.append(int(data[9:12]))
                    if self.answers_to_lose:
                        self.answers_to_lose -= 1
                        break
                sink.sendall(data)
        self._hang_up(source, sink)

    def _hang_up(self, *sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay(stack):
    address = urlsplit(stack.url)
    relay = Relay((address.hostname, address.port))
    yield relay
    relay.close()
