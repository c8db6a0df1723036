"""A real server on loopback, whose patience is cut to a moment."""

import asyncio
import socket

import pytest
import uvicorn

from mnemolog.service import connections

STALL = 0.5
POST = b"POST /%b HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n"


async def app(scope, receive, send):
    if scope["path"] == "/queued":
        await asyncio.sleep(3 * STALL)
    while scope["path"] != "/refused" and (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


@pytest.fixture
def converse(monkeypatch):
    """Sends each piece, or sleeps for it, and gives all that comes back until the server closes."""
    monkeypatch.setattr(connections, "STALL_SECONDS", STALL)

    async def run(pieces):
        config = uvicorn.Config(
            app, http=connections.Connection, lifespan="off", log_config=None, timeout_keep_alive=600
        )
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listening:
            serving = asyncio.create_task(server.serve([listening]))
            reader, writer = await asyncio.open_connection(*listening.getsockname())
            try:
                for piece in pieces:
                    if isinstance(piece, bytes):
                        writer.write(piece)
                    else:
                        await asyncio.sleep(piece)
                return await asyncio.wait_for(reader.read(), 30)
            finally:
                writer.close()
                server.should_exit = True
                await serving

    return lambda *pieces: asyncio.run(run(pieces)).count(b"HTTP/1.1 204")


@pytest.mark.parametrize(
    ("pieces", "answers"),
    [
        ([], 0),
        ([b"POST / HTTP/1.1\r\nhos"], 0),
        ([POST % (b"", 4) + b"ab"], 0),
        ([POST % (b"", 2) + b"abPOST / HT"], 1),
        ([POST % (b"", 2) + b"ab", 0.1, b"\r\n"], 1),
        ([POST % (b"refused", 4), 0.1, b"ab"], 1),
        ([POST % (b"refused", 4), 0.1, b"abcd"], 1),
    ],
)
def test_a_stalled_connection_is_closed(converse, pieces, answers):
    assert converse(*pieces) == answers


LAST = b"GET / HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n"


@pytest.mark.parametrize(
    "pieces",
    [
        [POST % (b"", 20), *[0.05, b"a"] * 20],
        [POST % (b"", 2) + b"ab", 3 * STALL],
        [POST % (b"queued", 2) + b"ab"],
        [POST % (b"queued", 4_000_000) + b"a" * 4_000_000],
    ],
    ids=["a slow body", "a pause between requests", "a slow answer", "a body that waits unread"],
)
def test_a_client_that_has_not_stalled_is_answered(converse, pieces):
    assert converse(*pieces, LAST) == 2
