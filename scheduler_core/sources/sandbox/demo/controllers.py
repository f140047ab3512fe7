"""Just enough of Kubernetes' controllers to keep the demo's workloads at size, and to roll them."""

import dataclasses
from collections import defaultdict
from functools import partial
from random import Random
from uuid import uuid4

from msgspec.structs import replace

from scheduler_core.files.rollout import daemons
from scheduler_core.files.workloads import Replicas, Workload
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import TEMPLATE_HASH, ReplicaSet, WorkloadRef, workload_of
from scheduler_core.sources.sandbox import kubelet
from scheduler_core.sources.sandbox.demo.fleet import suffix
from scheduler_core.sources.sandbox.world import World


class DemoControllers:
    def __init__(self, world: World, workloads: list[Workload], random: Random) -> None:
        self._world, self._random = world, random
        self._workloads = {workload.manifest.name: workload for workload in workloads}
        self._served: set[str] = set()  # The UIDs of the nodes that have their DaemonSets' pods.

    def reconcile(self) -> None:
        pods: dict[WorkloadRef | None, list[Pod]] = defaultdict(list)
        for pod in self._world.all(Pod):
            if not pod.deleting:
                pods[workload_of(pod)].append(pod)
        nodes = self._world.all(Node)
        for workload in self._workloads.values():
            own = pods[workload.ref]
            if workload.kind == "DaemonSet":
                self._create(daemons(workload, [node for node in nodes if node.uid not in self._served]))
            elif workload.kind == "Deployment":
                self._roll(workload, own)
            elif workload.kind == "StatefulSet" and len(own) < workload.wanted:
                self._create(workload.replicas(workload.wanted))
            elif workload.kind == "Job":
                self._add(workload, workload.wanted - len(own))
        self._served = {node.uid for node in nodes}

    def release(self, name: str, version: str) -> None:
        """Gives a Deployment a new image."""
        workload = self._workloads[name]
        manifest, template = workload.manifest, workload.manifest.spec.template
        containers = tuple(
            replace(container, image=f"{container.image.partition(':')[0]}:{version}")
            for container in template.spec.containers
        )
        template = replace(template, spec=replace(template.spec, containers=containers))
        manifest = replace(manifest, spec=replace(manifest.spec, template=template))
        self._workloads[name] = dataclasses.replace(workload, manifest=manifest)

    def run_once(self, name: str, seconds: float) -> None:
        """Starts a CronJob's pod, and ends it after a while."""
        for pod in self._add(self._workloads[name], 1):
            self._world.later(seconds, partial(self._world.delete, pod))

    def _roll(self, workload: Workload, pods: list[Pod]) -> None:
        """One pod more than wanted at a time. An old one goes when all the new ones are ready."""
        revision = workload.revision
        old = [pod for pod in pods if pod.labels[TEMPLATE_HASH] != revision]
        if old and len(pods) > workload.wanted and all(pod.ready for pod in pods):
            kubelet.stop(self._world, leaving := old.pop())
            pods.remove(leaving)
            if not old:
                self._drop_replica_sets(workload)
        self._add(workload, workload.wanted + bool(old) - len(pods))

    def _drop_replica_sets(self, workload: Workload) -> None:
        name = workload.manifest.name
        for replica_set in self._world.all(ReplicaSet):
            if replica_set.name.rpartition("-")[0] == name and not replica_set.name.endswith(workload.revision):
                self._world.delete(replica_set)

    def _add(self, workload: Workload, count: int) -> list[Pod]:
        if count <= 0:
            return []
        stem = workload.manifest.name + (f"-{workload.revision}" if workload.kind == "Deployment" else "")
        return self._create(workload.named([f"{stem}-{suffix(self._random)}" for _ in range(count)]))

    def _create(self, made: Replicas) -> list[Pod]:
        for obj in (*made.needs, *made.pods):
            if not self._world.get(type(obj), obj.key):
                obj.metadata = replace(obj.metadata, uid=str(uuid4()), creation_timestamp=self._world.now)
                self._world.put(obj)
        return made.pods
