"""A loopback HTTP server whose replies a test scripts."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    body: bytes


@dataclass
class Answer:
    """`body` is JSON data, bytes, or an iterator of chunks. A chunk of None drops the connection."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def message(text="Hello.", read=0, write=0, plain=10, model="claude-sonnet-4-6"):
    usage = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "usage": usage | {"output_tokens": 3},
    }


def message_events(*texts, read=0, write=0):
    """An Anthropic stream, one chunk per event."""
    events = [
        {"type": "message_start", "message": message(read=read, write=write) | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": t}} for t in texts),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


class LoopbackServer:
    """Gives the queued `answers` in order, then whatever `respond(request)` returns."""

    def __init__(self):
        self.received = []
        self.answers = deque()
        self.respond = lambda request: Answer(message())
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Received(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        owner.received.append(request)
        answer = owner.answers.popleft() if owner.answers else owner.respond(request)
        body = json.dumps(answer.body).encode() if isinstance(answer.body, (dict, list)) else answer.body
        if isinstance(body, bytes):
            self._begin(answer, {"content-type": "application/json", "content-length": str(len(body))})
            self.wfile.write(body if self.command != "HEAD" else b"")
            return
        self._begin(answer, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for chunk in body:
            if chunk is None:
                self.close_connection = True
                return
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST

    def _begin(self, answer, defaults):
        self.send_response(answer.status)
        for name, value in (defaults | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
