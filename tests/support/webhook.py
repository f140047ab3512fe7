"""An admission webhook on loopback that answers nothing until it is released."""

import json
import ssl
import threading
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.api_client import Refused
from tests.support.processes import wait_for


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, address):
        """The API server hangs up on a call that it has given up."""


class HangingWebhook:
    """Hangs every write to these resources in these namespaces."""

    def __init__(self, plane, namespaces, resources, timeout=30):
        self._plane, self._namespaces, self._resources, self._timeout = plane, namespaces, resources, timeout
        self.hanging = []  # The name in each request.
        self.released = threading.Event()
        self._probed = threading.Event()

    def __enter__(self):
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = review.pop("request")
                if request["dryRun"]:
                    webhook._probed.set()
                else:
                    webhook.hanging.append(request.get("name"))
                    webhook.released.wait()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(review | {"response": {"uid": request["uid"], "allowed": True}}).encode())

            def log_message(self, *_):
                pass

        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._plane.certificate, self._plane.key)
        self._server = _Server(("127.0.0.1", 0), Handler)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self._plane.create(self._configuration())
        wait_for(self._is_called)
        return self

    def __exit__(self, *_):
        self._plane.delete(self._configuration())
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def _is_called(self):
        probe = {"metadata": {"name": "probe"}}
        with suppress(Refused):
            self._plane.request("POST", f"/api/v1/namespaces/{self._namespaces[0]}/configmaps?dryRun=All", probe)
        return self._probed.is_set()

    def _configuration(self):
        everything = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"]}
        names = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": self._namespaces}
        webhook = {
            "name": "hangs.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}/",
                "caBundle": b64encode(self._plane.certificate.read_bytes()).decode(),
            },
            "rules": [everything | {"resources": [*self._resources, "configmaps"]}],
            "namespaceSelector": {"matchExpressions": [names]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": self._timeout,
        }
        return {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "hangs"},
            "webhooks": [webhook],
        }
