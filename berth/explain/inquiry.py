"""Which pods are to be judged, and the cluster that they are judged against."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler_core.advice.adviser import Advice, Adviser
from scheduler_core.advice.replica import Replica
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.objects.autoscaling import AutoscalerEvent
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import REVISION_HASH, DaemonSet, Workload, workload_of
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.manifests import Manifests, sample_key
from scheduler_core.simulation.pace import unhurried
from scheduler_core.spelling import with_suggestion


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
    ) -> None:
        self._live_events = live_events
        self.dump, self.policy, self.wanted, self.namespace = dump, policy, wanted, namespace
        self.manifests = manifests = Manifests(dump.objects, dump.kinds, time.time())
        pending = [pod for pod in manifests.pods if pod.pending]
        found: list[Pod | Workload] = [*pending, *manifests.without_pods]
        if wanted:
            found = [_find(f"{namespace}/{wanted}" if namespace and "/" not in wanted else wanted, manifests)]
        elif namespace:  # A manifest that names another namespace was still asked about.
            found = [one for one in found if one.namespace == namespace or not one.metadata.uid]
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
        self.subjects = sorted(subjects, key=lambda subject: subject.pod.key)
        self._adviser = Adviser(self.cluster, policy, cluster_flags=cluster_flags)

    def advise(self, subject: Subject) -> Advice:
        if subject.refusal:
            return Advice(notes=[f"The API server would refuse the pod: {subject.refusal}."])
        return self._adviser.advise(subject.pod, template=subject.template is not None)

    def autoscaler_events(self, pod: Pod) -> list[AutoscalerEvent]:
        return [*self.dump.autoscaler_events, *self._live_events(pod)]

    def judge(self, subject: Subject) -> Verdict:
        return judge(subject.pod, self.policy.profile_for(subject.pod), self.cluster)

    def groups(self) -> list[AlikePods]:
        """Refused pods come first, real pods before templates, and larger groups before smaller."""
        groups: dict[Hashable, AlikePods] = {}
        for subject in self.subjects:
            verdict = self.judge(subject)
            fits = verdict.fits and not subject.refusal
            groups.setdefault((_group_key(verdict), subject.refusal), AlikePods(fits)).subjects.append(subject)
        return sorted(groups.values(), key=lambda g: (g.fits, g.subjects[0].template is not None, -len(g.subjects)))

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


def _find(wanted: str, manifests: Manifests) -> Pod | Workload:
    """The namespace may be left out if only one has a pod or workload of that name."""
    known: dict[str, Pod | Workload] = {workload.key: workload for workload in manifests.workloads}
    known |= {sample_key(workload): workload for workload in manifests.without_pods}
    known |= {pod.key: pod for pod in manifests.pods}
    matches = sorted(key for key in known if wanted in (key, key.partition("/")[2]))
    if len(matches) == 1:
        return known[matches[0]]
    if matches:
        raise BadInput(f"--pod {wanted}: several namespaces have that name; say which, such as {matches[0]}")
    waiting = [key for key, found in known.items() if not isinstance(found, Pod) or found.pending]
    containing = [key for key in waiting if wanted in key]
    # A part of a long name is not similar to the whole, so the first name that contains it is suggested.
    word = containing[0] if containing else wanted
    raise BadInput(with_suggestion(f"--pod {wanted}: the input has no such pod", word, containing[:1] or waiting))
