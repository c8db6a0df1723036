"""A real Milvus Lite on loopback, which a test can kill and whose files it can read."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

from mnemolog.infra.stack.stores import MILVUS_LITE_ENVIRONMENT
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.milvus import VectorIndex


class LiteServer:
    """As the local stack runs it, but with no token; or, if `stock`, Lite's own server."""

    def __init__(self, folder, stock=False):
        self.folder, self._stock = folder, stock
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        options = {"--data-dir": self.folder, "--host": "127.0.0.1", "--port": self._port, "--max-workers": 1}
        stock = ["milvus_lite", "server", *(f"{name}={value}" for name, value in options.items())]
        own = ["mnemolog.infra.stack.milvus_server", self.folder, str(self._port)]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", *(stock if self._stock else own)],
            env=os.environ | MILVUS_LITE_ENVIRONMENT | {"MNEMOLOG_MILVUS_TOKEN": ""},
            stdout=subprocess.DEVNULL,
        )
        try:
            with contextlib.closing(VectorIndex(self.url, lite=True)) as index:
                once_available(index.ping)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def files_with(self, needles):
        found = []
        for path in self.folder.rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                content = path.read_bytes()
                if any(needle in content for needle in needles):
                    found.append(path)
        return found


def once_available(call, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except ServiceUnavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
