"""Plays many `RandomCluster`s at once on the real API server, controller manager and kube-scheduler.

The controllers mostly wait, so all clusters take each step together and share the waiting:

    with Player(folder) as player:
        player.set_up(clusters)
        before = player.dumps(clusters)
        player.run(scripts)
        after = player.dumps(clusters)
"""

import contextlib
import json
import os
import signal
import threading
import time
from collections import Counter, defaultdict
from itertools import count, zip_longest

import urllib3

from tests.differential.clusters import CLASSES, OWNER, PROVISIONER, ZONE, manifest
from tests.support.api_client import Refused, path_of
from tests.support.full_cluster import FullCluster
from tests.support.processes import Process, wait_for
from tests.support.programs import program

# Real pods take longer to start and stop than controllers take to react. Without that, the two would race.
START_SECONDS, STOP_SECONDS = 1.0, 3.0
KUBELET_PERIOD_SECONDS = 1.0
SCHEDULER_LEAD_SECONDS = 0.6
QUIET_SECONDS = 4.0
DRAIN_RETRY_SECONDS = 5.0  # kubectl's pause after a refused eviction.
JOB_BACKOFF_SECONDS = 10.0  # A Job's pause after its first failed pod. It doubles with each further one.
LONGEST_STEP = 600
COLLECTIONS = [
    *(f"/api/v1/{plural}" for plural in ("nodes", "namespaces", "pods", "serviceaccounts", "limitranges")),
    *(f"/api/v1/{plural}" for plural in ("resourcequotas", "persistentvolumes", "persistentvolumeclaims")),
    *(f"/apis/apps/v1/{plural}" for plural in ("deployments", "replicasets", "statefulsets", "daemonsets")),
    "/apis/batch/v1/jobs",
    "/apis/batch/v1/cronjobs",
    "/apis/policy/v1/poddisruptionbudgets",
    "/apis/scheduling.k8s.io/v1/priorityclasses",
    "/apis/storage.k8s.io/v1/storageclasses",
]


class Player(FullCluster):
    """It adds kubelets that take time, a provisioner of zonal volumes, and a record of the pods that ended."""

    def __init__(self, folder):
        super().__init__(folder)
        self.ended = defaultdict(dict)  # By namespace and UID: the pods deleted since `run` began.
        self._seen, self._moved_at = {}, time.monotonic()
        self._to_start, self._to_stop = {}, {}  # By UID: when, and the pod.
        self._start_times = count(int(time.time()) - 86_400)
        self._job_failures, self._job_resumes_at = Counter(), {}

    def __enter__(self):
        super().__enter__()
        for work in (self._provision_volumes, self._start_and_stop_pods):
            threading.Thread(target=work, daemon=True).start()
        return self

    def set_up(self, clusters):
        """Returns once they have come to rest. A bare pod that admission refuses is left out."""
        self._create_admitted([*CLASSES, *(manifest("Namespace", one.namespace) for one in clusters)])
        self.create_all([each for one in clusters for each in (*one.nodes, *one.rules)])
        wait_for(lambda: all(self._has_service_account(one.namespace) for one in clusters), every=0.5)
        wait_for(lambda: all(quota["status"] for quota in self._list("/api/v1/resourcequotas")), every=0.5)
        # A dump's times are whole seconds, so it shows which workload came first only if they are a second apart.
        for workloads in zip_longest(*(one.workloads for one in clusters)):
            self._create_admitted(map(_as_applied, filter(None, workloads)))
            time.sleep(1.5)
        self.settle()

    def run(self, scripts):
        """Runs the shell scripts side by side, with kubectl on the path, until all has come to rest.

        Returns a `Process` for each. One that is still `kubectl drain`ing by then is killed.
        """
        self.ended.clear()
        env = {"PATH": f"{program('kubectl').parent}{os.pathsep}{os.defpath}", "KUBECONFIG": str(self.kubeconfig)}
        env["HOME"] = str(self.folder)
        self.sh("kubectl api-resources")  # Fills kubectl's cache once for all.
        with contextlib.ExitStack() as stack:
            processes = []
            for number, script in enumerate(scripts):
                log = self.folder / f"script-{number}.log"
                log.unlink(missing_ok=True)
                process = stack.enter_context(Process(["sh", "-c", script], log, env, cwd=self.folder))
                # One start at a time, so that no client is short of CPU halfway through its requests.
                wait_for(lambda one=process: not one.running or "evicting pod" in one.output or _is_slow(one))
                processes.append(process)
            wait_for(lambda: all(not one.running or "evicting pod" in one.output for one in processes), LONGEST_STEP)
            self.settle(QUIET_SECONDS + DRAIN_RETRY_SECONDS * any(one.running for one in processes))
            return processes

    def settle(self, quiet_seconds=QUIET_SECONDS):
        """Returns once no pod has moved for so long, and no controller has anything left to try."""
        self._moved_at = time.monotonic()
        while True:
            wait_for(lambda: self._is_quiet(quiet_seconds), LONGEST_STEP, every=0.25)
            moved_at = self._moved_at
            if self._wake_refused_controllers():
                time.sleep(QUIET_SECONDS / 2)
            if moved_at == self._moved_at:
                return

    def dumps(self, clusters):
        """For each cluster its objects, and the classes that all share, as `kubectl get -o json` lists them."""
        owned = defaultdict(list)
        for obj in (obj for path in COLLECTIONS for obj in self._list(path)):
            metadata = obj["metadata"]
            metadata.pop("managedFields", None)
            owner = metadata["name"] if obj["kind"] == "Namespace" else metadata.get("namespace")
            owned[owner or metadata.get("labels", {}).get(OWNER)].append(obj)
        return [owned[one.namespace] + owned[None] for one in clusters]

    def _start(self, role, name, flags):
        if role == "scheduler":
            # Other clusters' changes make a pending pod fail again and again. It must not wait longer for that.
            config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
            connection = {"kubeconfig": str(flags["kubeconfig"]), "qps": 1000, "burst": 1000}
            config |= {"podMaxBackoffSeconds": 1, "clientConnection": connection}
            (path := self.folder / "scheduler.json").write_text(json.dumps(config))
            flags = flags | {"config": path}
        return super()._start(role, name, flags)

    def _list(self, path):
        found = self.request("GET", path)
        kind = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return [kind | item for item in found["items"]]

    def _create_admitted(self, manifests):
        for each in manifests:
            try:
                self.create(each)
            except Refused as refusal:
                if not (refusal.status == 409 or each["kind"] == "Pod"):
                    raise

    def _is_quiet(self, seconds):
        now = time.monotonic()
        if self._to_start or self._to_stop or now < self._moved_at + seconds:
            return False
        unfinished = (job for job in self._list("/apis/batch/v1/jobs") if not job["status"].get("conditions"))
        return all(now > self._job_resumes_at.get(job["metadata"]["uid"], 0) + QUIET_SECONDS for job in unfinished)

    def _wake_refused_controllers(self):
        """A controller that a quota has refused waits up to 17 minutes to try again, unless its object changes."""
        limited = {quota["metadata"]["namespace"] for quota in self._list("/api/v1/resourcequotas")}
        kinds = ("apps/v1/replicasets", "apps/v1/statefulsets", "apps/v1/daemonsets", "batch/v1/jobs")
        owners = [one for kind in kinds for one in self._list(f"/apis/{kind}")]
        owners = [one for one in owners if one["metadata"]["namespace"] in limited]
        for owner in owners:
            with contextlib.suppress(Refused):
                self.patch(owner, {"metadata": {"annotations": {"berth.test/woken-at": str(time.time())}}})
        return bool(owners)

    def _run_kubelets(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):  # The API server has stopped.
            while True:
                for change, pod in self.watch("/api/v1/pods"):
                    if change != "ERROR":
                        self._pod_changed(pod, gone=change == "DELETED")

    def _pod_changed(self, pod, gone):
        metadata, status, node = pod["metadata"], pod["status"], pod["spec"].get("nodeName")
        uid, deleting = metadata["uid"], gone or "deletionTimestamp" in metadata
        # The scheduler's message on a pending pod is no movement: other clusters' nodes keep changing it.
        state = node, status["phase"], status.get("nominatedNodeName"), deleting, gone
        if self._seen.get(uid) == state:
            return
        self._seen[uid], self._moved_at = state, time.monotonic()
        if deleting:
            self._note_end(pod)
            self._to_start.pop(uid, None)
        if node and not gone and status["phase"] in ("Pending", "Running"):
            if deleting:
                self._to_stop.setdefault(uid, (self._moved_at + STOP_SECONDS, pod))
            elif status["phase"] == "Pending":
                self._to_start.setdefault(uid, (self._moved_at + START_SECONDS, pod))

    def _note_end(self, pod):
        metadata = pod["metadata"]
        ended = self.ended[metadata["namespace"]]
        for job in (owner["uid"] for owner in metadata.get("ownerReferences", ()) if owner["kind"] == "Job"):
            self._job_failures[job] += metadata["uid"] not in ended
            self._job_resumes_at[job] = time.monotonic() + JOB_BACKOFF_SECONDS * 2 ** (self._job_failures[job] - 1)
        ended.setdefault(metadata["uid"], pod)

    def _start_and_stop_pods(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            while True:
                time.sleep(KUBELET_PERIOD_SECONDS)
                starting, stopping = _take_due(self._to_start), _take_due(self._to_stop)
                if starting or stopping:
                    self._moved_at = time.monotonic()
                for pod in starting:
                    with contextlib.suppress(Refused):  # The pod has gone since.
                        self._sync_pod(pod)
                if stopping:
                    self._stop_pods(stopping)
                if not self._processes["controllers"].running:
                    return

    def _stop_pods(self, pods):
        """Keeps the order of events that each cluster would have alone.

        There the pending pods are offered freed room in turn, and before a controller can make a new pod. Here every
        deletion has the scheduler retry the pending pods of all clusters, so it sees the deletions together, and first.
        """
        scheduler, controllers = self._processes["scheduler"], self._processes["controllers"]
        for process in (scheduler, controllers):
            process.signal_all(signal.SIGSTOP)
        for pod in pods:
            with contextlib.suppress(Refused):
                self.end_pod(pod, "Failed")
                uid = {"uid": pod["metadata"]["uid"]}
                self.request("DELETE", path_of(pod), {"gracePeriodSeconds": 0, "preconditions": uid})
        scheduler.signal_all(signal.SIGCONT)
        time.sleep(SCHEDULER_LEAD_SECONDS)
        controllers.signal_all(signal.SIGCONT)

    def _report(self, pod, status):
        if "startTime" in status:  # Preemption spares the pod that started first, so no two start in the same second.
            status = status | {"startTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(next(self._start_times)))}
        super()._report(pod, status)

    def _provision_volumes(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            while True:
                for change, claim in self.watch("/api/v1/persistentvolumeclaims"):
                    node = claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")
                    if node and change != "DELETED" and not claim["spec"].get("volumeName"):
                        self._moved_at = time.monotonic()
                        with contextlib.suppress(Refused):  # An earlier change of the claim has made it.
                            self.create(_volume_for(claim, self.request("GET", f"/api/v1/nodes/{node}")))


def _take_due(timed):
    now = time.monotonic()
    due = [timed.pop(uid, None) for uid, (at, _) in list(timed.items()) if at <= now]
    return [pod for _, pod in filter(None, due)]


def _is_slow(process):
    return time.time() - process.log.stat().st_mtime > 2


def _as_applied(workload):
    """With the record from which a later `kubectl apply` tells which fields to remove."""
    record = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(workload)}
    metadata = workload["metadata"]
    return workload | {"metadata": metadata | {"annotations": metadata.get("annotations", {}) | record}}


def _volume_for(claim, node):
    metadata, name = claim["metadata"], f"pvc-{claim['metadata']['uid']}"
    in_zone = {"key": ZONE, "operator": "In", "values": [node["metadata"]["labels"][ZONE]]}
    spec = {
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
        "claimRef": {field: metadata[field] for field in ("namespace", "name", "uid")},
        "csi": {"driver": PROVISIONER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}},
        "storageClassName": claim["spec"]["storageClassName"],
    }
    return manifest("PersistentVolume", name, {"labels": {OWNER: metadata["namespace"]}}, spec=spec)
