"""A real etcd and kube-apiserver. No kubelet or controller runs, so an object changes only when someone writes it."""

import contextlib
import json
import secrets
import subprocess
from datetime import datetime
from typing import NamedTuple

import urllib3

from tests.support.api_client import ApiClient, Refused, path_of
from tests.support.processes import Process, free_port
from tests.support.programs import program
from tests.support.taking_effect import wait_until_gone, wait_until_in_effect

USER = "berth"  # May do anything. Unlike the tests' own requests, its requests are in `calls`.
EMPTIED = [
    "/api/v1/nodes",
    "/apis/events.k8s.io/v1/namespaces/default/events",
    "/api/v1/namespaces/default/services",
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases",
]


class Call(NamedTuple):
    user: str
    verb: str
    resource: str  # Such as "pods/binding".
    name: str
    status: int
    at: float


class ControlPlane(ApiClient):
    """`kubeconfig` is for the scheduler under test."""

    # Each would wait for a controller.
    disabled_admission = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"

    def __init__(self, folder, etcd_flags=None):
        self._etcd_flags = etcd_flags or {}
        self.folder, self.port = folder, free_port()
        self.certificate, self.key = folder / "server.crt", folder / "server.key"
        self.token, self._admin_token = secrets.token_hex(), secrets.token_hex()
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        self._processes = {}
        self._created = []
        self._audit_log, self._audit_start = folder / "audit.log", 0
        super().__init__(f"https://127.0.0.1:{self.port}", self.certificate, self._admin_token)
        self.kubeconfig = self.write_kubeconfig(folder / "kubeconfig")

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._write_secrets()
            self._start_etcd()
            self.start_api_server()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        for process in self._processes.values():
            process.kill()

    def write_kubeconfig(self, path, server=None, user=None):
        cluster = {"server": server or self.server, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token} if user is None else user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    @property
    def servers(self):
        return list(self._processes.values())

    def token_of(self, account):
        return self.request("POST", f"{path_of(account)}/token", {"spec": {}})["status"]["token"]

    def create(self, manifest):
        """Returns once the API server acts on the object."""
        if manifest["kind"] == "CustomResourceDefinition":  # An earlier test's takes a while to go.
            wait_until_gone(self, manifest)
        self._created.append(manifest)
        created = super().create(manifest)
        wait_until_in_effect(self, manifest)
        return created

    def calls(self, verb=None, resource=None):
        """What everyone but the test and the server itself has asked since the last `reset`. A watch counts once."""
        with self._audit_log.open("rb") as log:
            log.seek(self._audit_start)
            entries = {entry["auditID"]: entry for entry in map(json.loads, log.read().split(b"\n")[:-1])}
        calls = [_call(entry) for entry in entries.values() if "objectRef" in entry]
        return [call for call in calls if verb in (None, call.verb) and resource in (None, call.resource)]

    def reset(self):
        """Deletes what a test made, which is much quicker than a new server."""
        if "api-server" not in self._processes:
            self.start_api_server()
        pod_namespaces = {each["metadata"]["namespace"] for each in self._created if each["kind"] == "Pod"}
        for path in [*(f"/api/v1/namespaces/{name}/pods" for name in pod_namespaces), *EMPTIED]:
            self.request("DELETE", f"{path}?gracePeriodSeconds=0")
        for manifest in self._created:
            if manifest["kind"] not in ("Pod", "Node", "Namespace"):  # Only a controller can end a namespace.
                with contextlib.suppress(Refused):
                    self.delete(manifest)
        self._created.clear()
        self._audit_start = self._audit_log.stat().st_size

    def start_api_server(self):
        flags = {
            "etcd-servers": self._etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "tls-cert-file": self.certificate,
            "tls-private-key-file": self.key,
            "client-ca-file": self.certificate,
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": self.key,
            "service-account-signing-key-file": self.key,
            "service-cluster-ip-range": "10.0.0.0/16",
            "disable-admission-plugins": self.disabled_admission,
            "audit-policy-file": self.folder / "audit.json",
            "audit-log-path": self._audit_log,
            "audit-log-maxsize": 10_000,
        }
        self._start("api-server", "kube-apiserver", flags).wait_until(self._ready)

    def kill_api_server(self):
        self._processes.pop("api-server").kill()

    def _start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        flags = {"data-dir": self.folder / "etcd", "unsafe-no-fsync": "true", "initial-cluster": f"default={peer}"}
        flags |= dict.fromkeys(("listen-client-urls", "advertise-client-urls"), self._etcd_url)
        flags |= dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peer)
        self._start("etcd", "etcd", flags | self._etcd_flags)

    def _start(self, role, name, flags):
        command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
        self._processes[role] = Process(command, self.folder / f"{role}.log")
        return self._processes[role]

    def _ready(self):
        with contextlib.suppress(Refused, urllib3.exceptions.HTTPError):
            return self.request("GET", "/readyz") and self.request("GET", "/api/v1/namespaces/default")

    def _write_secrets(self):
        openssl = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            "/CN=test/O=system:masters",
            "-days",
            "2",
        ]
        openssl += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", self.key, "-out", self.certificate]
        subprocess.run(openssl, check=True, capture_output=True)
        users = {"test": self._admin_token, USER: self.token}
        lines = [f"{token},{user},{user},system:masters\n" for user, token in users.items()]
        (self.folder / "tokens.csv").write_text("".join(lines))
        rules = [{"level": "None", "users": ["test", "system:apiserver"]}, {"level": "Metadata"}]
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
        (self.folder / "audit.json").write_text(json.dumps(policy))
        self._audit_log.touch()


def _call(entry):
    about = entry["objectRef"]
    resource = "/".join(about[part] for part in ("resource", "subresource") if part in about)
    status = entry.get("responseStatus", {}).get("code", 0)
    at = datetime.fromisoformat(entry["stageTimestamp"]).timestamp()
    return Call(entry["user"].get("username", ""), entry["verb"], resource, about.get("name", ""), status, at)
