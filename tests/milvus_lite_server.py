"""A real Milvus Lite on loopback, which a test can kill and whose files it can read."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.milvus import VectorIndex


class LiteServer:
    def __init__(self, folder):
        self.folder = folder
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
        self.process = subprocess.Popen(
            [sys.executable, "-m", "milvus_lite", "server", *(f"{name}={options[name]}" for name in options)],
            env=os.environ
            | {"MILVUS_LITE_MEMTABLE_MEMORY_LIMIT_BYTES": "4194304", "OPENBLAS_NUM_THREADS": "1"},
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
