import hashlib
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mnemolog.infra.settings import Settings
from mnemolog.infra.stack import download, software
from mnemolog.infra.stack.download import Download, fetch_all
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired

CONTENT = random.Random(0).randbytes(5 << 16)


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append(asked)
        if len(server.asked) > server.answers:
            self.send_error(503)
            return
        start = asked if server.ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        self.wfile.write(server.content[start:][: server.breaks_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setattr(download, "ATTEMPTS", 2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        vars(server).update(content=CONTENT, asked=[], ranges=True, breaks_after=None, answers=1000)
        server.url = f"http://user:hunter2@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def jar(mirror, tmp_path):
    return Download(
        f"{mirror.url}/a.jar", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT), tmp_path / "a.jar"
    )


def test_a_connection_that_keeps_breaking_is_resumed(mirror, jar):
    mirror.breaks_after = 1 << 16
    fetch_all("jars", [jar])
    assert jar.target.read_bytes() == CONTENT
    assert mirror.asked == [n << 16 for n in range(5)]


def test_the_next_run_goes_on_where_a_failed_one_ended(mirror, jar):
    mirror.breaks_after, mirror.answers = 2 << 16, 1
    with pytest.raises(ServiceUnavailable, match=r"a\.jar from 127\.0\.0\.1 \(HTTP 503\)") as caught:
        fetch_all("jars", [jar])
    assert "hunter2" not in str(caught.value)
    assert not jar.target.exists()

    mirror.breaks_after, mirror.answers, mirror.asked = None, 1, []
    fetch_all("jars", [jar])
    fetch_all("jars", [jar])
    assert jar.target.read_bytes() == CONTENT
    assert mirror.asked == [2 << 16]


@pytest.mark.parametrize(
    ("ranges", "held"), [(False, CONTENT[:100]), (True, b"damaged")], ids=["whole", "bad"]
)
def test_it_starts_over_if_what_it_holds_is_of_no_use(mirror, jar, ranges, held):
    mirror.ranges = ranges
    jar.partial.write_bytes(held)
    fetch_all("jars", [jar])
    assert jar.target.read_bytes() == CONTENT


@pytest.mark.parametrize(
    "content", [CONTENT[::-1], CONTENT[:-1], CONTENT + b"x"], ids=["other", "short", "long"]
)
def test_other_content_is_refused_and_discarded(mirror, jar, content):
    mirror.content = content
    with pytest.raises(SetupRequired, match=r"a\.jar .* pinned SHA-256"):
        fetch_all("jars", [jar])
    assert list(jar.target.parent.iterdir()) == []


def test_a_mirror_with_other_packages_installs_nothing(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(software, "_platform", lambda: "linux-64")
    mirror.content = b"not a package"
    with pytest.raises(SetupRequired, match="pinned SHA-256"):
        software.install(Settings(cache=tmp_path, downloads={"conda_channel": mirror.url}))
    assert not software.locate(tmp_path).prefix.exists()
