"""Which pods are to be judged, and the cluster that they are judged against."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler_core.advice.adviser import Advice, Adviser
from scheduler_core.advice.pace import unhurried
from scheduler_core.advice.replica import Replica
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.files.workloads import Workload
from scheduler_core.objects.autoscaling import AutoscalerEvent
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import REVISION_HASH, workload_of
from scheduler_core.policy.policy import Policy
from scheduler_core.spelling import with_suggestion


class Subject(NamedTuple):
    pod: Pod
    template: Workload | None = None  # Set if the pod was made from this workload's template.
    placed_on: str = ""  # The node of a placed pod, which is judged as if it had none.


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
    ) -> None:
        self._live_events = live_events
        self.dump, self.policy, self.wanted = dump, policy, wanted
        nodes = sorted((obj for obj in dump.objects if type(obj) is Node), key=lambda node: node.name)
        replica = Replica(policy)
        replica.follow([*nodes, *(obj for obj in dump.objects if type(obj) is not Node)], time.time(), unhurried)
        self.cluster = replica.cluster
        found: list[Pod | Workload] = (
            [_find(wanted, dump)] if wanted else [*self.cluster.pending_pods(), *dump.templates]
        )
        self.subjects = sorted(map(self._subject, found), key=lambda subject: subject.pod.key)
        self._adviser = Adviser(self.cluster, policy)

    def advise(self, subject: Subject) -> Advice:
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
            groups.setdefault(_group_key(verdict), AlikePods(verdict.fits)).subjects.append(subject)
        return sorted(groups.values(), key=lambda g: (g.fits, g.subjects[0].template is not None, -len(g.subjects)))

    def _subject(self, found: Pod | Workload) -> Subject:
        if isinstance(found, Workload):
            [pod], needs = found.sample()
            for obj in needs:
                self.cluster.apply(obj)
            return Subject(pod, template=found)
        if node := found.spec.node_name:
            self.cluster.remove(found)
            return Subject(found.placed_on(""), placed_on=node)
        return Subject(found)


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


def _find(wanted: str, dump: Dump) -> Pod | Workload:
    """The namespace may be left out if only one has a pod or workload of that name."""
    known: dict[str, Pod | Workload] = {workload.manifest.key: workload for workload in dump.workloads}
    known |= {workload.sample().pods[0].key: workload for workload in dump.templates}
    known |= {pod.key: pod for pod in dump.pods}
    matches = sorted(key for key in known if wanted in (key, key.partition("/")[2]))
    if len(matches) == 1:
        return known[matches[0]]
    if matches:
        raise BadInput(f"--pod {wanted}: several namespaces have that name; say which, such as {matches[0]}")
    waiting = [key for key, found in known.items() if isinstance(found, Workload) or found.pending]
    containing = [key for key in waiting if wanted in key]
    # A part of a long name is not similar to the whole, so the first name that contains it is suggested.
    word = containing[0] if containing else wanted
    raise BadInput(with_suggestion(f"--pod {wanted}: the input has no such pod", word, containing[:1] or waiting))
