"""A scripted HTTP server, for the faults that the real service cannot be made to show on demand."""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from mnemolog import AsyncClient, Client


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict
    size: int
    body: object


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        raw, url = self.rfile.read(int(self.headers.get("content-length", 0))), urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(
            self.command, url.path, dict(parse_qsl(url.query)), headers, len(raw), json.loads(raw or "null")
        )
        self.server.seen.append(seen)
        step = self.server.steps.pop(0) if len(self.server.steps) > 1 else self.server.steps[0]
        step = step(seen) if callable(step) else step
        if step == "trickle":
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n")
            while not self.server.over.wait(0.02):
                self.wfile.write(b" ")
        if step == "hang":
            self.server.over.wait()
        if isinstance(step, str):  # also "drop"
            self.close_connection = True
            return
        status, body, *more = step
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-length": len(content), **(more[0] if more else {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *args):
        pass


class Scripted(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.steps, self.over = [], ["drop"], threading.Event()

    def script(self, *steps):
        """Each is (status, body[, headers]), "drop", "hang", "trickle" or a function. The last repeats."""
        self.steps = list(steps)

    def handle_error(self, request, address):
        pass  # clients hang up on purpose

    @staticmethod
    def problem(status, code, **headers):
        return status, {"type": f"/problems/{code}", "detail": f"because of {code}"}, headers

    @staticmethod
    def applied(seen):
        return 200, {"results": [{"id": event["id"], "status": "applied"} for event in seen.body["events"]]}


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("MNEMOLOG_HOME", str(tmp_path))
    monkeypatch.delenv("MNEMOLOG_URL", raising=False)
    monkeypatch.delenv("MNEMOLOG_API_KEY", raising=False)
    monkeypatch.setattr("mnemolog.producers.http.retry.backoff", lambda failures: 0.001)
    with Scripted() as scripted:
        threading.Thread(target=scripted.serve_forever, args=(0.005,), daemon=True).start()
        yield scripted
        scripted.over.set()
        scripted.shutdown()


class Awaited:
    """An `AsyncClient` behind blocking methods, so that one test covers both clients."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        async def finish(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            return [item async for item in result] if inspect.isasyncgen(result) else await result

        return lambda *args, **kwargs: self._runner.run(finish(*args, **kwargs))


@pytest.fixture(params=["blocking", "async"])
def connect(request, server):
    made = []

    def make(**options):
        kind = Client if request.param == "blocking" else AsyncClient
        client = kind(server.url, "key", **options)
        made.append(client if kind is Client else Awaited(client, runner))
        return made[-1]

    with asyncio.Runner() as runner:
        yield make
        for client in made:
            client.close()
