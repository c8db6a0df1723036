"""An OpenAI-compatible server on loopback that answers from a script.

    with ScriptedModel() as server:
        server.script(Reply(status=429), Reply('{"facts": []}'))
        ChatModel(server.url, "any").complete("system", "user")

Each request takes the next reply. When the script is used up, `on_chat` and `on_embed` answer.
"""

import hashlib
import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    content: str | None = ""  # what the chat model says
    status: int = 200
    finish_reason: str = "stop"
    headers: dict = field(default_factory=dict)
    body: bytes | dict | None = None  # sent in place of a well-formed answer
    hang: bool = False  # never answer
    trickle: bool = False  # send a space now and then, for ever
    drop: bool = False  # close the connection with no answer


@dataclass
class Request:
    path: str
    headers: dict
    json: dict


def word_vector(text, width):
    """Texts that share words get similar vectors. It is not of unit length."""
    vector = [0.01] * width
    for word in text.lower().split():
        vector[int.from_bytes(hashlib.sha256(word.encode()).digest()[:4]) % width] += 1
    return vector


class ScriptedModel:
    def __init__(self, width=32):
        self.width = width
        self.requests = []
        # Each takes a Request. `on_chat` gives a Reply or a string; `on_embed` a Reply, or None for vectors.
        self.on_chat = lambda request: Reply(status=500)
        self.on_embed = lambda request: None
        self.stopping = threading.Event()
        self._replies = deque()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *replies):
        self._replies.extend(replies)

    def answer(self, request):
        self.requests.append(request)
        path = request.path.partition("?")[0]
        if path not in ("/v1/chat/completions", "/v1/embeddings"):
            return Reply(status=404)
        try:
            reply = self._replies.popleft()
        except IndexError:
            reply = (self.on_embed if path == "/v1/embeddings" else self.on_chat)(request)
        if reply is None:
            vectors = [word_vector(text, self.width) for text in request.json["input"]]
            return Reply(body={"data": [{"index": i, "embedding": each} for i, each in enumerate(vectors)]})
        return Reply(reply) if isinstance(reply, str) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server.model
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = model.answer(Request(self.path, dict(self.headers), sent))
        if reply.hang:
            model.stopping.wait()
        if reply.hang or reply.drop:
            return
        try:
            self.send_response(reply.status)
            for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            while reply.trickle and not model.stopping.wait(0.01):
                self.wfile.write(b" ")
            self.wfile.write(_body(reply, sent))
        except ConnectionError:
            pass  # the client gave up

    def log_message(self, *_):
        pass


def _body(reply, sent):
    if reply.body is not None:
        return reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
    if reply.status != 200:
        # Real servers quote the input in their errors, so a client must not pass these on.
        quoted = sent.get("messages") or sent.get("input")
        return json.dumps({"error": {"message": f"could not process {quoted}"}}).encode()
    message = {"role": "assistant", "content": reply.content}
    return json.dumps({"choices": [{"message": message, "finish_reason": reply.finish_reason}]}).encode()
