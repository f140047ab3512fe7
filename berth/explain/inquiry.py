"""Which pods are to be judged, and the cluster that they are judged against."""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from scheduler_core.advice.adviser import Advice, Adviser
from scheduler_core.advice.diagnosis.missing_pods import FailedCreate
from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus
from scheduler_core.advice.fixes.fix import Fix
from scheduler_core.advice.replica import Replica
from scheduler_core.engine.reporting.reporter import state_of_unqueued
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.gangs.judging import GangVerdict, judge_gang
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.framework.gangs import Gang, GangKey
from scheduler_core.objects.events import AutoscalerEvent
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import (
    REVISION_HASH,
    DaemonSet,
    Workload,
    WorkloadRef,
    controller_of,
    size_of,
    workload_of,
)
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.manifests import Manifests, is_idle, sample_key
from scheduler_core.simulation.pace import unhurried
from scheduler_core.spelling import with_suggestion

MOST_FUTURE_MEMBERS = 5000  # Of one template. Each costs a scheduling cycle.


class Subject(NamedTuple):
    pod: Pod
    template: Workload | None = None  # Set if the pod was made from this workload's template.
    placed_on: str = ""  # The node of a placed pod, which is judged as if it had none.
    refusal: str = ""  # Why the API server would not create the pod.


@dataclass
class AlikePods:
    """Pods to which one explanation applies."""

    fits: bool
    subjects: list[Subject] = field(default_factory=list)


class Inquiry:
    """Nodes and pods are taken in order of name, so that the order of the input decides nothing."""

    def __init__(
        self,
        dump: Dump,
        policy: Policy,
        wanted: str | None = None,
        live_events: Callable[[Pod], list[AutoscalerEvent]] = lambda pod: [],
        cluster_flags: tuple[str, ...] = (),
        namespace: str = "",
        live_failed_create: FailedCreate = lambda ref: "",
    ) -> None:
        self._live_events, self._live_failed_create = live_events, live_failed_create
        self.dump, self.policy, self.wanted, self.namespace = dump, policy, wanted, namespace
        self.manifests = manifests = Manifests(dump.objects, dump.kinds, time.time())
        self._named = _find(wanted, namespace, manifests) if wanted else None
        self.wanted_workload = self._named if isinstance(self._named, WorkloadRef) else None
        self._jobs = {WorkloadRef.of(one) for one in manifests.workloads if self._is_wanted(controller_of(one))}
        self._gangs: dict[tuple[GangKey, bool], GangVerdict | None] = {}  # With whether its pods exist.
        self._causes: dict[str, str] = {}  # By UID. It is empty for a pod that fits.
        podless = set(map(id, manifests.without_pods))
        # The manifests of workloads that have pods. They were given in order to ask what applying them would do.
        self.running_manifests = [
            one
            for one in manifests.workloads
            if not (one.metadata.uid or is_idle(one) or id(one) in podless)
            and (not wanted or self._is_wanted(WorkloadRef.of(one)))
        ]
        found = self._to_judge()
        subjects = list(map(self._subject, found))  # First, since a template's pod may need claims made for it.
        objects = manifests.objects()
        nodes = sorted((obj for obj in objects if type(obj) is Node), key=lambda node: node.name)
        replica = Replica(policy)
        replica.follow([*nodes, *(obj for obj in objects if type(obj) is not Node)], time.time(), unhurried)
        self.cluster = replica.cluster
        for subject in subjects:
            if subject.placed_on:
                self.cluster.remove(subject.pod)
        subjects = [each for subject in subjects for each in self._for_each_node(subject)]
        self.subjects = sorted(subjects, key=lambda subject: (subject.pod.key, subject.template is None))
        self._adviser = Adviser(self.cluster, policy, cluster_flags=cluster_flags, listed=dump.kinds)

    def advise(self, subject: Subject) -> Advice:
        if subject.refusal:
            return Advice(notes=[f"The API server would refuse the pod: {subject.refusal}."])
        return self._adviser.advise(subject.pod, template=subject.template is not None)

    def autoscaler_events(self, pod: Pod) -> list[AutoscalerEvent]:
        return [*self.dump.autoscaler_events, *self._live_events(pod)]

    def judge(self, subject: Subject) -> Verdict:
        return judge(subject.pod, self.policy.profile_for(subject.pod), self.cluster)

    def waiting_gang(self, subject: Subject) -> GangVerdict | None:
        """The verdict on the gang of a pending pod or of a new workload, if its minimum does not fit."""
        pod = subject.pod
        gang = None if subject.placed_on else self.policy.gang_of(pod, self.cluster)
        if gang is None or not pod.pending or pod.spec.scheduling_gates or subject.template in self.running_manifests:
            return None
        if (key := (gang.key, subject.template is None)) not in self._gangs:
            members = self._future_members(gang) if subject.template else []
            verdict = judge_gang(pod, self.policy, self.cluster, members)
            # The members that no template here accounts for may come from anywhere.
            is_unknown = verdict is None or (subject.template is not None and verdict.trial is None)
            self._gangs[key] = None if is_unknown or (verdict and verdict.fits) else verdict
        return self._gangs[key]

    def _future_members(self, gang: Gang) -> list[Pod]:
        """The pods that the templates in the input would add to the gang, as far as its minimum could need them."""
        members = []
        for pod, template, _, _ in self.subjects:
            if template and (own := self.policy.gang_of(pod, self.cluster)) and own.key == gang.key:
                members += self.manifests.replicas(pod, min(size_of(template), gang.minimum, MOST_FUTURE_MEMBERS))
        return members

    def fixes_for_refused(self, status: WorkloadStatus) -> list[Fix]:
        return self._adviser.advise_workload(status.ref) if status.refusal else []

    def failed_create(self, ref: WorkloadRef) -> str:
        return self.dump.failed_creates.get(ref) or self._live_failed_create(ref)

    def covers(self, pod: Pod) -> bool:
        """Whether the question is about this pod. A manifest that names another namespace was still asked about."""
        if self.wanted_workload:
            return self._is_wanted(ref := workload_of(pod)) or ref in self._jobs
        if self.wanted:
            return pod is self._named
        return self.namespace in ("", pod.namespace) or not pod.metadata.uid

    def covers_workload(self, status: WorkloadStatus) -> bool:
        return not self.wanted or self._is_wanted(status.ref) or (status.ref in self._jobs and bool(status.short))

    def state_of(self, pod: Pod) -> tuple[PodState, str, str]:
        """The state, cause and message that an observer would report."""
        if not pod.pending:
            return state_of_unqueued(pod)
        for plugin in self.policy.profile_for(pod).pre_enqueues:
            if gate := plugin.pre_enqueue(pod, self.cluster):
                return PodState.GATED, gate.cause, gate.message
        if gang := self.waiting_gang(Subject(pod)):
            return PodState.UNSCHEDULABLE, gang.cause, gang.message
        if (cause := self._causes.get(pod.uid)) is None:
            cause = self.judge(Subject(pod)).cause
        return PodState.UNSCHEDULABLE if cause else PodState.WOULD_FIT, cause, ""

    @cached_property
    def groups(self) -> list[AlikePods]:
        """Running workloads' manifests come first, then refused pods, real pods before templates, and larger groups."""
        groups: dict[Hashable, AlikePods] = {}
        for subject in self.subjects:
            gang, verdict = self.waiting_gang(subject), self.judge(subject)
            self._causes[subject.pod.uid] = verdict.cause
            key = _group_key(verdict), subject.refusal, subject.template is None, gang and gang.gang.key
            groups.setdefault(key, AlikePods(verdict.fits and not (subject.refusal or gang))).subjects.append(subject)

        def order(group: AlikePods) -> tuple[bool, bool, bool, int]:
            template = group.subjects[0].template
            return template not in self.running_manifests, group.fits, template is not None, -len(group.subjects)

        return sorted(groups.values(), key=order)

    def _is_wanted(self, ref: WorkloadRef | None) -> bool:
        return ref is not None and ref == self.wanted_workload

    def _to_judge(self) -> list[Pod | Workload]:
        if isinstance(self._named, Pod):
            return [self._named]
        pending = [pod for pod in self.manifests.pods if pod.pending and self.covers(pod)]
        if not self.wanted:
            podless = self.manifests.without_pods
            asked = [one for one in podless if self.namespace in ("", one.namespace) or not one.metadata.uid]
            return [*pending, *asked, *self.running_manifests]
        if pending:
            return [*pending, *self.running_manifests]
        return [one for one in self.manifests.workloads if self._is_wanted(WorkloadRef.of(one))]

    def _subject(self, found: Pod | Workload) -> Subject:
        if not isinstance(found, Pod):
            pod, refusal = self.manifests.sample(found)
            return Subject(pod, template=found, refusal=refusal)
        if node := found.spec.node_name:
            return Subject(found.placed_on(""), placed_on=node)
        return Subject(found, refusal=self.manifests.refusal_of(found))

    def _for_each_node(self, subject: Subject) -> list[Subject]:
        """A new DaemonSet needs every node that it selects, so its pod for each node that refuses it is judged."""
        if not (isinstance(subject.template, DaemonSet) and subject.template in self.manifests.without_pods):
            return [subject]
        verdict = self.judge(subject)
        refusing = [name for row, name in enumerate(self.cluster.nodes.roster) if name and not verdict.feasible[row]]
        daemons = self.manifests.daemons(subject.pod, refusing) if verdict.fits else []
        return [subject._replace(pod=pod) for pod in daemons] or [subject]


def _group_key(verdict: Verdict) -> Hashable:
    pod = verdict.pod
    workload = workload_of(pod)
    spec: Hashable = pod.shape
    message = verdict.message
    if workload and workload.kind in ("StatefulSet", "DaemonSet"):
        # Each replica has its own claims or node, so their specs differ though their template is the same.
        spec = pod.labels.get(REVISION_HASH), tuple(pod.requests.items())
        message = message.replace(f'-{pod.name}"', '"')
    return pod.namespace, workload, spec, message, bool(pod.status.nominated_node_name)


def _names(manifests: Manifests) -> Iterator[tuple[str, Pod | WorkloadRef]]:
    """Of two things with one name, the later is meant. A workload is also NAMESPACE/KIND/NAME."""
    refs = dict.fromkeys((*filter(None, map(workload_of, manifests.pods)), *map(WorkloadRef.of, manifests.workloads)))
    for ref in refs:
        yield ref.key, ref
        yield f"{ref.namespace}/{ref.kind.lower()}/{ref.name}", ref
    for workload in manifests.without_pods:
        yield sample_key(workload), WorkloadRef.of(workload)
    for pod in manifests.pods:
        yield pod.key, pod


def _find(wanted: str, namespace: str, manifests: Manifests) -> Pod | WorkloadRef:
    """The namespace may be left out if only one has a pod or workload of that name."""
    known = dict(_names(manifests))
    if found := known.get(f"{namespace}/{wanted}") if namespace else None:
        return found
    if namespace and "/" not in wanted:
        wanted = f"{namespace}/{wanted}"
    matches = [wanted] if wanted in known else sorted(key for key in known if wanted == key.partition("/")[2])
    if len(matches) == 1:
        return known[matches[0]]
    if matches:
        raise BadInput(f"--pod {wanted}: several namespaces have that name; say which, such as {matches[0]}")
    waiting = [key for key, one in known.items() if key.count("/") == 1 and (not isinstance(one, Pod) or one.pending)]
    containing = [key for key in waiting if wanted in key]
    # A part of a long name is not similar to the whole, so the first name that contains it is suggested.
    word = containing[0] if containing else wanted
    problem = f"--pod {wanted}: the input has no such pod or workload"
    raise BadInput(with_suggestion(problem, word, containing[:1] or waiting))
