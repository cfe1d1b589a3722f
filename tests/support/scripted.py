"""A loopback server that plays a model from a script, in whichever wire format it is asked."""

import contextlib
import hashlib
import json
import select
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.speakers import speaker_for

APIS = {"chat": "chat/completions", "responses": "responses", "anthropic": "messages"}


@dataclass
class Received:
    path: str
    headers: dict
    body: dict
    port: int  # the caller's, which tells connections apart

    @property
    def messages(self):
        """In the shape of Chat Completions."""
        return speaker_for(self.path).messages(self.body)

    @property
    def text(self):
        return "\n".join(str(message.get("content") or "") for message in self.messages)


class Exchange(BaseHTTPRequestHandler):
    """One request. A step of the script is a function that answers through it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    signature = "signed"  # of the reasoning in this reply

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.received = Received(self.path, headers, json.loads(raw or "{}"), self.client_address[1])
        with contextlib.suppress(ConnectionError):
            self.server.next_step(self.received)(self)

    def do_GET(self):
        self.respond(*self.server.pages.get(self.path, (404, {"error": "not found"})))

    def respond(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(
            status, {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}
        )
        self.wfile.write(data)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def start_stream(self):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.speaker = speaker_for(self.path)(self)
        self.speaker.start()

    def write(self, data):
        """One HTTP chunk; an empty one ends the body."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def event(self, payload):
        self.write(b"data: %s\n\n" % json.dumps(payload).encode())

    def delta(self, finish=None, **delta):
        self.speaker.delta(finish, **delta)

    def finish(self, reason="stop"):
        self.speaker.finish(reason)
        self.write(b"")

    def drop(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, *args):
        pass


def say(*chunks, finish="stop"):
    def step(exchange):
        exchange.start_stream()
        for chunk in chunks:
            exchange.delta(content=chunk)
        exchange.finish(finish)

    return step


def call(name, /, **arguments):
    return calls((name, json.dumps(arguments)))


def calls(*named_arguments, text="", reasoning=""):
    def step(exchange):
        exchange.start_stream()
        if reasoning:
            exchange.delta(reasoning_content=reasoning)
        if text:
            exchange.delta(content=text)
        for index, (name, arguments) in enumerate(named_arguments):
            function = {"name": name, "arguments": arguments}
            exchange.delta(tool_calls=[{"index": index, "id": f"call_{index}", "function": function}])
        exchange.finish("tool_calls")

    return step


def fail(status, message, headers=None, **details):
    return lambda exchange: exchange.respond(status, {"error": {"message": message, **details}}, headers)


def cut(*chunks):
    def step(exchange):
        exchange.start_stream()
        for chunk in chunks:
            exchange.delta(content=chunk)
        exchange.drop()

    return step


def binding(step):
    """The step at a server that, as Anthropic does, binds each thinking block to all that precedes it."""

    def bound(exchange):
        body = exchange.received.body

        def signature(turns):
            text = json.dumps([body.get("system"), body["tools"], body["messages"][:turns]])
            return hashlib.sha1(
                text.replace(', "cache_control": {"type": "ephemeral"}', "").encode()
            ).hexdigest()

        for at, turn in enumerate(body["messages"]):
            if any(block.get("signature", signature(at)) != signature(at) for block in turn["content"]):
                return fail(400, "The block is bound to a different conversation.")(exchange)
        exchange.signature = signature(len(body["messages"]))
        return step(exchange)

    return bound


class Hold:
    """Says `first`, then waits until it is released and says `rest`, or until the caller hangs up."""

    def __init__(self, first="", rest="done"):
        self.first, self.rest = first, rest
        self.started, self.release, self.hung_up = threading.Event(), threading.Event(), threading.Event()

    def __call__(self, exchange):
        exchange.start_stream()
        exchange.delta(content=self.first)
        self.started.set()
        while not self.release.is_set():
            if select.select([exchange.connection], [], [], 0.02)[0]:
                self.hung_up.set()
                exchange.close_connection = True
                return
        exchange.delta(content=self.rest)
        exchange.finish()


class ScriptedModel(ThreadingHTTPServer):
    """Answers each POST with the next step of its script, and with `default` once that is used up."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.steps, self.requests, self.pages = [], [], {}
        self.default = say("ok")
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self._lock = threading.Lock()

    def url_for(self, api):
        """A base URL that makes the product speak one of APIS, as `OPENAI_BASE_URL` or `Product`'s model."""
        return f"{self.url}/{APIS[api]}"

    def script(self, *steps):
        self.steps.extend(say(step) if isinstance(step, str) else step for step in steps)

    def next_step(self, received):
        with self._lock:
            self.requests.append(received)
            return self.steps.pop(0) if self.steps else self.default

    def handle_error(self, request, client_address):
        pass  # a caller that hangs up is part of many scripts

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


def tool_outputs(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


def offered(request):
    return {tool.get("function", tool)["name"] for tool in request.body.get("tools", [])}
