"""A scheduler extender on loopback, whose answers a test gives."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Raw(NamedTuple):
    """An answer that is not 200 with JSON."""

    body: bytes = b""
    status: int = 200
    headers: dict = {}


class Asked(NamedTuple):
    path: str
    body: dict
    headers: dict


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        """Berth hangs up on a call that it has given up."""


class ExtenderServer:
    """Each of `verbs` takes the question's JSON. One that should hang waits for `released`."""

    def __init__(self, tls=None, **verbs):
        self.verbs, self.asked, self.released, self._tls = verbs, [], threading.Event(), tls

    def __enter__(self):
        extender = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                extender.asked.append(Asked(self.path, body, dict(self.headers)))
                answer = extender.verbs[self.path.rpartition("/")[2]](body)
                raw = answer if isinstance(answer, Raw) else Raw(json.dumps(answer).encode())
                self.send_response(raw.status)
                for name, value in ({"Content-Length": len(raw.body)} | raw.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(raw.body)

            def log_message(self, *_):
                pass

        self._server = server = _Server(("127.0.0.1", 0), Handler)
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        self.name = f"127.0.0.1:{server.server_port}/licences"
        self.url = f"{'https' if self._tls else 'http'}://{self.name}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def config(self, **settings):
        """Its entry in a policy."""
        verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind") if verb in self.verbs}
        return {"urlPrefix": self.url, "weight": 5, "nodeCacheCapable": True, "httpTimeout": "60s"} | verbs | settings

    def questions(self, verb):
        return [each.body for each in self.asked if each.path.endswith(f"/{verb}")]


def refusing(*names, message="no licence"):
    """A filter."""
    return lambda asked: {
        "NodeNames": [name for name in asked["NodeNames"] if name not in names],
        "FailedNodes": dict.fromkeys(names, message),
    }


def preferring(name):
    return lambda asked: [{"Host": each, "Score": 10 * (each == name)} for each in asked["NodeNames"]]
