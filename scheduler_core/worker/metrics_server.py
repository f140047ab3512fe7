"""The worker's own port: /metrics, and probes that speak for this one worker and need no database."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import CollectorRegistry, MetricsHandler

from scheduler_core.worker.heartbeat import LoopState


def serve_metrics(listener: socket.socket, metrics: CollectorRegistry, loop_state: Callable[[], LoopState]) -> None:
    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:
            with suppress(ConnectionError):  # The prober has given up.
                match self.path.partition("?")[0]:
                    case "/metrics":
                        super().do_GET()
                    case "/healthz":
                        self._probe(loop_state().recent, "the loop is stuck")
                    case "/readyz":
                        self._probe(loop_state().warm, "not synced, or the loop is stuck")
                    case _:
                        self.send_error(HTTPStatus.NOT_FOUND)

        def _probe(self, passed: bool, problem: str) -> None:
            self.send_response(HTTPStatus.OK if passed else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{'ok' if passed else problem}\n".encode())

    server = ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, args=(60,), name="metrics", daemon=True).start()
