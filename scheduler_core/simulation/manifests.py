"""Manifests as `berth explain` judges them: admitted, and with one pod standing for each workload that has none."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.base import Object
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector, compile_selector
from scheduler_core.objects.workloads import (
    CronJob,
    Job,
    ReplicaSet,
    StatefulSet,
    Workload,
    WorkloadRef,
    has_template,
)
from scheduler_core.simulation.admission.admission import CONSULTED_KINDS
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.admission.validation import check_workload
from scheduler_core.simulation.controllers.daemon_sets import belongs_on
from scheduler_core.simulation.kubernetes import Kubernetes
from scheduler_core.simulation.templates import sample_of, tied_to


class Sample(NamedTuple):
    pod: Pod  # It is in no cluster.
    refusal: str  # Why the API server would not create it, if it would not.


class Manifests:
    """No controller runs here and no time passes, so the cluster stays as it was given."""

    def __init__(self, objects: Collection[Object], listed: Collection[str], now: float) -> None:
        # A chart that brings a class or an account of its own does not thereby list those of the cluster.
        consulted = [obj for obj in objects if type(obj) in CONSULTED_KINDS]
        stored = {type(obj).__name__ for obj in consulted if obj.metadata.uid}
        only_manifests = {type(obj).__name__ for obj in consulted} - stored
        self._kubernetes = Kubernetes(objects, lambda: now, set(listed) - only_manifests)
        self._world, self._admission = self._kubernetes.world, self._kubernetes.server.admission
        self.workloads = [
            workload
            for workload in self._kubernetes.workloads()
            if has_template(workload) and not (isinstance(workload, ReplicaSet) and workload.controller)
        ]
        self.pods = self._world.all(Pod)
        self.without_pods = self._without_pods() if self.workloads else []

    @property
    def unknown_classes(self) -> set[tuple[str, str]]:
        """The kind and name of each class that a pod names and the input lacks."""
        return self._admission.unknown

    def objects(self) -> list[Object]:
        """With the claims and ReplicaSets that the samples so far rely on, and with new claims bound."""
        self._world.advance()
        return self._world.objects()

    def sample(self, workload: Workload) -> Sample:
        pod, needs = sample_of(workload, workload.name, _first_ordinal(workload))
        pod.metadata.uid = f"{type(workload).__name__}/{pod.key}"  # A bare pod may have the same name.
        refusal = ""
        try:
            check_workload(workload)
            for obj in needs:
                if not self._world.get(type(obj), obj.key):
                    self._kubernetes.server.create(obj)
            self._admission.admit(pod)
        except Forbidden as error:
            refusal = str(error)
        self._kubernetes.volumes.create_ephemeral_claims(pod)
        return Sample(self._admission.with_defaults(pod), refusal)

    def refusal_of(self, pod: Pod) -> str:
        """For a pod that is a manifest itself. It is counted against quotas already."""
        if pod.pending and not pod.metadata.uid:
            try:
                self._admission.admit(pod, old=pod)
            except Forbidden as error:
                return str(error)
        return ""

    def daemons(self, sample: Pod, node_names: Iterable[str]) -> list[Pod]:
        """A DaemonSet's pod for each of these nodes that it selects and tolerates."""
        nodes = (self._world.get(Node, name) for name in node_names)
        return [
            Pod(
                metadata=replace(sample.metadata, name=f"{sample.name}-{node.name}", uid=f"{sample.uid}/{node.name}"),
                spec=tied_to(node.name, sample.spec),
            )
            for node in nodes
            if node and belongs_on(sample.spec, node)
        ]

    @staticmethod
    def replicas(sample: Pod, count: int) -> list[Pod]:
        """The sample and its copies. They would all need claims of their own, so with any there are none."""
        if sample.claims:
            return []
        metas = (replace(sample.metadata, name=f"{sample.name}-{n}", uid=f"{sample.uid}/{n}") for n in range(1, count))
        return [sample, *(Pod(metadata=meta, spec=sample.spec) for meta in metas)] if count else []

    def _without_pods(self) -> list[Workload]:
        """A pod without an owner counts for each workload that selects it."""
        owned, ownerless = set[WorkloadRef | None](), set()
        for pod in self.pods:
            if owner := pod.controller:
                owned.add(WorkloadRef(owner.kind, pod.namespace, owner.name))
                owned.add(self._kubernetes.controllers.top_owner_of(pod))
            else:
                ownerless.add((pod.namespace, frozenset(pod.labels.items())))
        return [
            workload
            for workload in self.workloads
            if not (is_idle(workload) or WorkloadRef.of(workload) in owned or _selects_any(workload, ownerless))
        ]


def is_idle(workload: Workload) -> bool:
    """Whether it wants no pod now, whatever its template."""
    between_runs = isinstance(workload, CronJob) and bool(workload.metadata.uid)
    return workload.deleting or between_runs or (isinstance(workload, Job) and workload.finished)


def sample_key(workload: Workload) -> str:
    return f"{workload.key}-{_first_ordinal(workload)}" if isinstance(workload, StatefulSet) else workload.key


def _first_ordinal(workload: Workload) -> int:
    return workload.spec.ordinals.start if isinstance(workload, StatefulSet) else 0


def _selects_any(workload: Workload, pods: set[tuple[str, frozenset[tuple[str, str]]]]) -> bool:
    given = None if isinstance(workload, CronJob) else workload.spec.selector
    if not given:
        return False
    selector = Selector.of(given) if isinstance(given, dict) else compile_selector(given)
    return any(namespace == workload.namespace and selector.matches(dict(labels)) for namespace, labels in pods)
