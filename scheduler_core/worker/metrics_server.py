"""The worker's own port: /metrics, and probes that speak for this one worker and need no database."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from scheduler_core.worker.heartbeat import Pulse


def serve_metrics(listener: socket.socket, registry: CollectorRegistry, pulse: Callable[[], Pulse]) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    self._answer(200, generate_latest(registry))
                case "/healthz":
                    self._answer(*((200, b"ok\n") if pulse().recent else (503, b"the loop is stuck\n")))
                case "/readyz":
                    self._answer(*((200, b"ok\n") if pulse().warm else (503, b"not synced, or the loop is stuck\n")))
                case _:
                    self._answer(404, b"not found\n")

        def log_message(self, format: str, *args: Any) -> None:
            """Probes and scrapes are not worth a line each."""

        def _answer(self, status: int, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            with suppress(ConnectionError):  # The prober has given up.
                self.end_headers()
                self.wfile.write(body)

    server = ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, args=(60,), name="metrics", daemon=True).start()
