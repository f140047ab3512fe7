"""Which pods are to be judged, and the cluster that they are judged against."""

import time
from collections.abc import Callable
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
from scheduler_core.policy.policy import Policy
from scheduler_core.spelling import with_suggestion


class Subject(NamedTuple):
    pod: Pod
    template: Workload | None = None  # Where the pod does not exist, and stands for this workload's.
    placed_on: str = ""  # Where the pod has a node, and is judged as if it had none.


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


def _find(wanted: str, dump: Dump) -> Pod | Workload:
    """A name alone will do where only one namespace has it."""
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
