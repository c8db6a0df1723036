"""A token endpoint on loopback, for OAuth's client credentials grant. It signs real JWTs."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

CLIENT, SECRET, SCOPE, AUDIENCE, ISSUER = "mnemolog", "the-clients-secret", "kafka", "brokers", "tests"


def _encoded(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


class IdentityProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.issued, self.lifetime = f"http://127.0.0.1:{self.server_port}/token", 0, 3600
        self._key = rsa.generate_private_key(65537, 2048)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def key_set(self):
        modulus = _encoded(self._key.public_key().public_numbers().n.to_bytes(256))
        return json.dumps({"keys": [{"kty": "RSA", "kid": "1", "alg": "RS256", "n": modulus, "e": "AQAB"}]})

    def grant(self):
        self.issued += 1
        now = int(time.time())
        claims = {"sub": CLIENT, "aud": AUDIENCE, "iss": ISSUER, "scope": SCOPE, "jti": str(self.issued)}
        parts = {"alg": "RS256", "kid": "1"}, claims | {"iat": now, "exp": now + self.lifetime}
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        signature = _encoded(self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))
        return {"access_token": f"{signed}.{signature}", "token_type": "Bearer", "expires_in": self.lifetime}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        asked = form.get("grant_type"), form.get("scope"), self.headers["Authorization"]
        known = asked == (["client_credentials"], [SCOPE], login)
        body = json.dumps(self.server.grant() if known else {"error": "invalid_client"}).encode()
        self.send_response(200 if known else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
