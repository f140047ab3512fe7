"""A small blocking client for tests, which takes and returns manifests. It shares no code with Berth's own."""

import json
from concurrent.futures import ThreadPoolExecutor

import urllib3

CLUSTER_SCOPED = {
    *("Node", "Namespace", "PersistentVolume", "StorageClass", "CSINode", "CSIDriver", "VolumeAttachment"),
    *("PriorityClass", "ClusterRole", "ClusterRoleBinding", "FlowSchema", "RuntimeClass", "CustomResourceDefinition"),
    *("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "MutatingWebhookConfiguration"),
    *("ValidatingWebhookConfiguration", "DeviceClass", "ResourceSlice"),
}


class Refused(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status} {text}")
        self.status = status


def collection_of(manifest):
    version, kind = manifest["apiVersion"], manifest["kind"]
    plural = kind.lower().replace("policy", "policie", kind.endswith("Policy")).replace("capacity", "capacitie")
    parts = ["/api/v1" if version == "v1" else f"/apis/{version}"]
    if kind not in CLUSTER_SCOPED:
        parts.append(f"namespaces/{manifest['metadata'].get('namespace', 'default')}")
    return "/".join([*parts, plural + ("es" if plural.endswith("s") else "s")])


def path_of(manifest):
    return f"{collection_of(manifest)}/{manifest['metadata']['name']}"


class ApiClient:
    def __init__(self, server, certificate, token):
        self.server = server
        self._token = token
        self._pool = urllib3.PoolManager(maxsize=8, ca_certs=str(certificate), timeout=60, retries=1)

    def request(self, method, path, body=None):
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media}
        response = self._pool.request(method, self.server + path, body=body and json.dumps(body), headers=headers)
        if response.status >= 300:
            raise Refused(response.status, f"{method} {path}: {response.data.decode()}")
        return response.json() if response.data.startswith(b"{") else response.data

    def watch(self, path):
        """Yields `(type, object)`, first for what exists and then for each change, until the server ends the watch."""
        headers = {"Authorization": f"Bearer {self._token}"}
        url = f"{self.server}{path}{'&' if '?' in path else '?'}watch=true"
        response = self._pool.request("GET", url, headers=headers, preload_content=False, timeout=None)
        unfinished = b""
        for chunk in response.read_chunked():
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for event in map(json.loads, lines):
                yield event["type"], event["object"]

    def create(self, manifest):
        """With its status, which the server drops from a new object of most kinds."""
        created = self.request("POST", collection_of(manifest), manifest)
        if "status" in manifest and manifest["kind"] != "Node":
            return self.patch(manifest, {"status": manifest["status"]}, "status")
        return created

    def create_all(self, manifests):
        with ThreadPoolExecutor(4) as threads:
            return list(threads.map(self.create, manifests))

    def get(self, manifest):
        return self.request("GET", path_of(manifest))

    def patch(self, manifest, change, subresource=""):
        return self.request("PATCH", f"{path_of(manifest)}/{subresource}".rstrip("/"), change)

    def delete(self, manifest):
        self.request("DELETE", f"{path_of(manifest)}?gracePeriodSeconds=0")

    def bind(self, pod, node):
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}}
        self.request("POST", f"{path_of(pod)}/binding", binding)

    def pods(self):
        return self.request("GET", "/api/v1/pods")["items"]

    def nodes(self):
        return self.request("GET", "/api/v1/nodes")["items"]

    def events(self, reason):
        return self.request("GET", f"/apis/events.k8s.io/v1/events?fieldSelector=reason={reason}")["items"]

    def node_of(self, pod):
        return self.get(pod)["spec"].get("nodeName")

    def condition(self, pod, kind="PodScheduled"):
        conditions = self.get(pod)["status"].get("conditions", [])
        return next((condition for condition in conditions if condition["type"] == kind), {})

    def refusal_of(self, pod):
        condition = self.condition(pod)
        return condition.get("message") if condition.get("status") == "False" else None

    def lease_holder(self, name="berth", namespace="kube-system"):
        leases = self.request("GET", f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")["items"]
        return next((each["spec"].get("holderIdentity") for each in leases if each["metadata"]["name"] == name), None)
