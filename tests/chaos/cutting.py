"""A TCP relay to Postgres that can cut a connection once it has passed a COMMIT on."""

import socket
import threading
from contextlib import suppress


class CuttingRelay:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._armed, self._cut = threading.Event(), threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_next_commit(self, timeout):
        self._cut.clear()
        self._armed.set()
        return self._cut.wait(timeout)

    def close(self):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=_copy, args=(server, client), daemon=True)
            answers.start()
            while sent := _receive(client):
                if self._armed.is_set() and sent.endswith(b"COMMIT\0"):
                    # The client can no longer hear; Postgres commits, and its answer ends the copying.
                    self._armed.clear()
                    client.shutdown(socket.SHUT_RDWR)
                    server.sendall(sent)
                    answers.join(30)
                    self._cut.set()
                    return
                server.sendall(sent)
            server.shutdown(socket.SHUT_RDWR)


def _receive(client):
    """A reset ends it like a close, or Postgres would keep the dead client's transaction and its locks."""
    with suppress(ConnectionError):
        return client.recv(65536)
    return b""


def _copy(source, sink):
    with suppress(OSError):
        while sent := source.recv(65536):
            sink.sendall(sent)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
