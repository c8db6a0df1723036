"""Picks ports, and asks them whether a server is there."""

import base64
import http.client
import random
import socket
from collections.abc import Iterable

from mnemolog.schemas.errors import SetupRequired

LOOPBACK = "127.0.0.1"
# Below the ranges from which Linux and macOS give ports to outgoing connections.
PORTS = range(20_000, 32_000)


class Claims:
    """Ports that this launcher has picked, kept from other launchers even while no server binds them.

    The claim is a UDP socket of the same number, which nothing reads and which ends with the process.
    """

    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []

    def claim(self, port: int) -> bool:
        marker = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            marker.bind((LOOPBACK, port))
        except OSError:
            marker.close()
            return False
        self._sockets.append(marker)
        return True

    def pick(self, preferred: Iterable[int | None], host: str = LOOPBACK) -> int:
        for port in (*preferred, *random.sample(PORTS, 200)):
            if port is not None and is_free(port, host) and self.claim(port):
                return port
        raise SetupRequired(f"Cannot listen on any port of {host}. Check MNEMOLOG_SERVICE_HOST.")

    def close(self) -> None:
        for marker in self._sockets:
            marker.close()


def is_free(port: int, host: str = LOOPBACK) -> bool:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError:
        return False
    return True


def listens(port: int) -> bool:
    try:
        socket.create_connection((LOOPBACK, port), timeout=1).close()
    except OSError:
        return False
    return True


def answers(port: int, path: str, host: str = LOOPBACK, login: str | None = None) -> bool:
    """`login` is `USER:PASSWORD`, for basic authentication."""
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
    connection = http.client.HTTPConnection(host, port, timeout=3)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
