"""What other servers and proxies may do on the wire, each from a loopback server of the test's own."""

import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mnemolog import Client, InvalidRequest, ServiceUnavailable, SetupRequired
from tests.certificates import Certificates

BODY = b'{"results":[{"id":"e","status":"applied"}]}'
SIZED = b"content-length: %d\r\n\r\n%b" % (len(BODY), BODY)
CHUNKED = b"transfer-encoding: chunked\r\n\r\n3\r\n%b\r\n%x\r\n%b\r\n" % (BODY[:3], len(BODY) - 3, BODY[3:])
OK = b"HTTP/1.1 200 OK\r\n"


def ask(client):
    return client.outcomes(["e"], user_id="a")[0].status


@pytest.fixture
def raw(server, monkeypatch):
    """Makes the server answer with these bytes and hang up. Gives an event that is set after each time."""

    def script(reply):
        hung_up = threading.Event()

        def answer(handler):
            handler.rfile.read(int(handler.headers["content-length"]))
            handler.wfile.write(reply)
            handler.connection.shutdown(socket.SHUT_RDWR)
            hung_up.set()

        monkeypatch.setattr(server.RequestHandlerClass, "do_POST", answer)
        return hung_up

    return script


@pytest.mark.parametrize(
    "reply",
    [
        OK + SIZED,
        OK + CHUNKED + b"0\r\n\r\n",
        OK + b"Connection: close\r\n" + SIZED,
        b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
        b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + OK + SIZED,
        OK + SIZED + b"and more",
    ],
)
def test_every_framing_is_read_and_a_closed_connection_is_not_used_again(raw, connect, reply):
    hung_up, client = raw(reply), connect(retries=0)
    assert ask(client) == "applied"
    assert hung_up.wait(10)
    assert ask(client) == "applied"


@pytest.mark.parametrize("reply", [b"", OK, OK + SIZED[:-1], OK + CHUNKED, b"SSH-2.0\r\n"])
def test_a_reply_that_is_cut_short_or_is_not_http_is_an_outage(raw, connect, reply):
    raw(reply)
    with pytest.raises(ServiceUnavailable, match="broke"):
        ask(connect(retries=0))


def test_headers_that_trickle_in_meet_the_timeout(server, connect, monkeypatch):
    def answer(handler):
        handler.wfile.write(OK + b"slow: ")
        while not server.over.wait(0.01):
            handler.wfile.write(b"a")

    monkeypatch.setattr(server.RequestHandlerClass, "do_POST", answer)
    with pytest.raises(ServiceUnavailable, match="in time"):
        ask(connect(timeout=0.1))


def test_a_refusal_that_comes_before_the_whole_request_is_heard(server, monkeypatch):
    monkeypatch.setattr(server.RequestHandlerClass, "do_POST", lambda handler: handler.send_error(413))
    with Client(server.url, "key", retries=0) as client:
        outcomes = client.send([{"user_id": "a", "key": "k", "value": "x" * 500_000}] * 8)
    assert {outcome.status for outcome in outcomes} == {"rejected"}


def test_connections_are_kept_and_threads_get_their_own_answers(server):
    handlers = set()
    server.script(lambda seen: handlers.add(threading.current_thread()) or server.applied(seen))
    ids = [f"e{n}" for n in range(200)]
    with Client(server.url, "key", retries=0) as client, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda id: client.remember("x", user_id="a", id=id).id, ids)) == ids
    assert len(handlers) <= 4


def test_tls_is_verified_and_its_connection_is_kept(server, tmp_path):
    certificates, handlers = Certificates(tmp_path), set()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.server)
    server.get_request = lambda: (context.wrap_socket(server.socket.accept()[0], server_side=True), None)
    server.script(lambda seen: handlers.add(threading.current_thread()) or (200, BODY))
    url, trusting = (
        server.url.replace("http", "https"),
        ssl.create_default_context(cafile=certificates.authority),
    )
    with Client(url, "key", tls=trusting, retries=0) as client:
        assert [ask(client), ask(client), len(handlers)] == ["applied", "applied", 1]
    for client in (Client(url, "key"), Client(url.replace("127.0.0.1", "localhost"), "key", tls=trusting)):
        with pytest.raises(ServiceUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            ask(client)


def test_a_proxy_is_used_for_another_host_and_a_path_is_kept(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "elsewhere.test")
    server.script((200, BODY))
    for url in ("http://memory.test/under/", f"{server.url}/under"):
        with Client(url, "key") as client:
            assert ask(client) == "applied"
    hosts = ["memory.test", server.url.removeprefix("http://")]
    assert [(seen.headers["host"], seen.path) for seen in server.seen] == [
        (host, "/under/v1/outcomes") for host in hosts
    ]


def test_a_local_stack_that_moves_is_followed(server, tmp_path):
    server.script((200, BODY))
    with socket.socket() as held, Client(retries=0) as client:
        held.bind(("127.0.0.1", 0))
        (tmp_path / "client.json").write_text(
            f'{{"url": "http://127.0.0.1:{held.getsockname()[1]}", "api_key": "k"}}'
        )
        with pytest.raises(ServiceUnavailable, match="is it running"):
            ask(client)
        (tmp_path / "client.json").write_text(f'{{"url": "{server.url}", "api_key": "k"}}')
        assert ask(client) == "applied"


def test_what_cannot_be_a_url_is_refused(server, connect):
    with pytest.raises(InvalidRequest, match="too long"):
        connect().get("m" * 70_000)
    with pytest.raises(SetupRequired, match="HOST:PORT"):
        Client("http://127.0.0.1:70000", "key")
