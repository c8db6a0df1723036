"""What an older S3-compatible store demands. tests/faults has a real store, of today."""

import base64
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from mnemolog.sinks.archive.bucket import Bucket, BucketAddress


class OlderStore(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, b"<Result><Contents><Key>ours/ann/1</Key></Contents></Result>")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-MD5"] != base64.b64encode(hashlib.md5(body).digest()).decode():
            return self.reply(400, b"<Error><Code>MissingContentMD5</Code></Error>")
        self.server.deletions.append((body, self.headers["Authorization"]))
        return self.reply(200, b"<DeleteResult/>")

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


def test_a_deletion_carries_a_signed_md5(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), OlderStore) as server:
        server.deletions = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            Bucket(BucketAddress(url, "bucket", "ours", "us-east-1", "access", "secret")).delete("ann", None)
        finally:
            server.shutdown()
    [(body, signature)] = server.deletions
    assert b"ours/ann/1" in body and "content-md5" in signature
