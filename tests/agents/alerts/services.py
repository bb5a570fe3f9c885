"""Loopback stand-ins for Twilio, the Bolt cloud and a webhook's receiver."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

HANG, DROP = "hang", "drop"
SECRET = "c2VjcmV0LXRoYXQtbXVzdC1uZXZlci1sZWFrLTAx"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    at: float

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))

    @property
    def json(self):
        return json.loads(self.body)


class Service:
    """Answers from `script` while it lasts, then with `outage` if that is set, and otherwise as it should.

    An answer is HANG, DROP or (status, body[, headers]).
    """

    def __init__(self):
        self.requests, self.accepted = [], []
        self.script = deque()
        self.outage = None
        self._closing = threading.Event()
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                service._handle(self)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        return 200, ""

    def _handle(self, http):
        address = urlsplit(http.path)
        body = http.rfile.read(int(http.headers.get("Content-Length", 0)))
        query = dict(parse_qsl(address.query))
        request = Request(http.command, address.path, query, dict(http.headers), body, time.time())
        answer = self.script.popleft() if self.script else self.outage
        self.requests.append(request)
        if answer is None:
            answer = self.answer(request)
            self.accepted.append(request)
        if answer == HANG:
            self._closing.wait()
        if answer in (HANG, DROP):
            return
        status, content, *headers = answer
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        http.send_response(status)
        for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
            http.send_header(name, str(value))
        http.end_headers()
        http.wfile.write(content)


class Twilio(Service):
    def __init__(self):
        super().__init__()
        self.receipt = {"status": "delivered"}

    def answer(self, request):
        if request.method == "GET":
            return 200, {"sid": "SM1", **self.receipt}
        return 201, {"sid": "SM1", "status": "queued"}

    @property
    def texts(self):
        return [each.form["Body"] for each in self.accepted if each.method == "POST"]

    def channel(self, **options):
        return sms(url=self.url, **options)


class BoltCloud(Service):
    def __init__(self):
        super().__init__()
        self.light = lambda: 500

    def answer(self, request):
        return 200, {"success": "1", "value": str(self.light()) if request.path.endswith("Read") else "1"}

    @property
    def writes(self):
        return [each.query["state"] for each in self.accepted if each.path.endswith("/digitalWrite")]


def sms(**options):
    account = {"account_sid": "AC1", "auth_token": SECRET, "sender": "+15005550006"}
    return {"type": "sms", "to": "+15551230001", **account, **options}
