"""A TCP proxy on loopback that can fall silent, as a pooler does that has lost its server."""

import contextlib
import select
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.upstream_port = self.server_address[1], upstream_port
        self.silenced = threading.Event()
        self.loses_answer_to = None  # The next request with these bytes is answered, but the client is cut off.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fall_silent(self):
        self.silenced.set()

    def serve_new_connections(self):
        """Those that met the silence stay open, and are never answered."""
        self.silenced = threading.Event()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        silenced = self.server.silenced
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.upstream_port)) as server:
            other = {self.request: server, server: self.request}
            while True:
                source = select.select(list(other), [], [])[0][0]
                data = source.recv(1 << 16)
                if silenced.is_set():
                    break
                if not data:
                    return
                other[source].sendall(data)
                if source is self.request and (marker := self.server.loses_answer_to) and marker in data:
                    self.server.loses_answer_to = None
                    server.recv(1 << 16)
                    return
            while self.request.recv(1 << 16):
                pass
