"""A control plane with the real controllers and kube-scheduler, a stand-in for kubelets, and a shell with kubectl.

kube-scheduler places the pods of `default-scheduler`. The node lifecycle controller does not run, since it would find
every node dead: a node has only the taints that a test gives it.
"""

import contextlib
import os
import subprocess
import threading
import time
from datetime import UTC, datetime

import urllib3

from tests.support.api_client import Refused, path_of
from tests.support.control_plane import ControlPlane
from tests.support.processes import wait_for
from tests.support.programs import program

NEVER_READY = "berth.test/never-ready"  # A pod with this label runs, but fails its readiness probe.
CONTROLLERS = [
    *("deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset", "job", "cronjob"),
    *("disruption", "resourcequota", "serviceaccount", "namespace", "garbage-collector", "pod-garbage-collector"),
    *("taint-eviction", "persistentvolume-binder", "ephemeral-volume", "resourceclaim"),
    *("persistentvolumeclaim-protection", "persistentvolume-protection"),
]
# Owners come before what they own, so that `reset` deletes nothing that a controller would make again.
NAMESPACED = [
    *(("/apis/batch/v1", plural) for plural in ("cronjobs", "jobs")),
    *(("/apis/apps/v1", plural) for plural in ("deployments", "statefulsets", "daemonsets", "replicasets")),
    *(("/api/v1", plural) for plural in ("replicationcontrollers", "pods", "persistentvolumeclaims")),
    *(("/api/v1", plural) for plural in ("limitranges", "resourcequotas")),
    ("/apis/apps/v1", "controllerrevisions"),
    *(("/apis/resource.k8s.io/v1", plural) for plural in ("resourceclaims", "resourceclaimtemplates")),
    ("/apis/policy/v1", "poddisruptionbudgets"),
]


class FullCluster(ControlPlane):
    disabled_admission = "TaintNodesByCondition"

    def __enter__(self):
        super().__enter__()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            # As the test's own user, so that `calls` holds only what Berth and kubectl ask.
            kubeconfig = self.write_kubeconfig(self.folder / "admin-kubeconfig", user={"token": self._admin_token})
            flags = {"kubeconfig": kubeconfig, "leader-elect": "false", "secure-port": 0}
            flags |= {"kube-api-qps": 500, "kube-api-burst": 500}
            controllers = ",".join(f"{name}-controller" for name in CONTROLLERS)
            self._start("scheduler", "kube-scheduler", flags)
            manager = self._start("controllers", "kube-controller-manager", flags | {"controllers": controllers})
            threading.Thread(target=self._run_kubelets, daemon=True).start()
            manager.wait_until(lambda: self._has_service_account("default"))
            on_failure.pop_all()
        return self

    def namespace(self, name):
        """Makes the namespace if it is missing, and returns once it takes pods. It outlives `reset`."""
        if not self._has_service_account(name):
            self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            wait_for(lambda: self._has_service_account(name))
        return name

    def reset(self):
        wait_for(lambda: not sum(self._delete_all(*each) for each in NAMESPACED))
        super().reset()

    def wait_until_quiet(self, seconds=2):
        """For when the end state is unknown: returns once no pod has changed for so long. Prefer `wait_for`."""
        self._pod_changed_at = time.monotonic()
        wait_for(lambda: time.monotonic() - self._pod_changed_at > seconds)

    def sh(self, script, *, folder=None, env=None):
        """Runs `script` in `sh`, with kubectl on the path, and returns the finished process with its output as text.

        kubectl's default is this cluster, unless `env` sets KUBECONFIG.
        """
        defaults = {
            "PATH": f"{program('kubectl').parent}{os.pathsep}{os.defpath}",
            "HOME": str(self.folder),
            "KUBECONFIG": str(self.kubeconfig),
        }
        return subprocess.run(
            ["sh", "-c", script],
            cwd=folder or self.folder,
            env=defaults | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    def end_pod(self, pod, phase="Succeeded"):
        """Reports that the pod's containers have exited."""
        kept = [one for one in pod.get("status", {}).get("conditions", ()) if one["type"] == "DisruptionTarget"]
        self._report(pod, {"phase": phase, "conditions": [*kept, {"type": "Ready", "status": "False"}]})

    def _report(self, pod, status):
        # With the uid, the server refuses the write if another pod has taken the name.
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/status"
        self.request("PATCH", path, {"metadata": {"uid": metadata["uid"]}, "status": status})

    def _has_service_account(self, namespace):
        return bool(self.request("GET", f"/api/v1/namespaces/{namespace}/serviceaccounts")["items"])

    def _delete_all(self, api, plural):
        """Returns how many objects were still there."""
        found = [each["metadata"] for each in self.request("GET", f"{api}/{plural}")["items"]]
        for namespace in {metadata["namespace"] for metadata in found}:
            query = "gracePeriodSeconds=0&propagationPolicy=Background"
            self.request("DELETE", f"{api}/namespaces/{namespace}/{plural}?{query}")
        for metadata in found:
            if metadata.get("finalizers"):
                path = f"{api}/namespaces/{metadata['namespace']}/{plural}/{metadata['name']}"
                with contextlib.suppress(Refused):
                    self.request("PATCH", path, {"metadata": {"finalizers": None}})
        return len(found)

    def _run_kubelets(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):  # The API server has stopped.
            while True:
                for change, pod in self.watch("/api/v1/pods"):
                    self._pod_changed_at = time.monotonic()
                    if change in ("ADDED", "MODIFIED") and pod["spec"].get("nodeName"):
                        with contextlib.suppress(Refused):  # The pod has gone since.
                            self._sync_pod(pod)

    def _sync_pod(self, pod):
        metadata, phase = pod["metadata"], pod["status"]["phase"]
        if "deletionTimestamp" not in metadata:
            if phase == "Pending":
                self._report(pod, _running(pod))
        elif phase in ("Pending", "Running"):
            self.end_pod(pod, "Failed")
        elif metadata["deletionGracePeriodSeconds"]:
            self.request("DELETE", path_of(pod), {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})


def _running(pod):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    ready = str(NEVER_READY not in pod["metadata"].get("labels", {}))
    statuses = {"PodScheduled": "True", "Initialized": "True", "ContainersReady": ready, "Ready": ready}
    conditions = [{"type": kind, "status": status, "lastTransitionTime": now} for kind, status in statuses.items()]
    return {"phase": "Running", "startTime": now, "conditions": conditions}
