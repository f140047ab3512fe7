"""Gathers the pods to which one explanation applies."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from berth.explain.inquiry import Inquiry, Subject
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.objects.workloads import REVISION_HASH, workload_of


@dataclass
class AlikePods:
    fits: bool
    subjects: list[Subject] = field(default_factory=list)


def fold(inquiry: Inquiry) -> list[AlikePods]:
    """Refused pods come first, real ones before templates, and the largest groups before the rest."""
    groups: dict[Hashable, AlikePods] = {}
    for subject in inquiry.subjects:
        verdict = inquiry.judge(subject)
        groups.setdefault(_likeness(verdict), AlikePods(verdict.fits)).subjects.append(subject)
    return sorted(groups.values(), key=lambda g: (g.fits, g.subjects[0].template is not None, -len(g.subjects)))


def _likeness(verdict: Verdict) -> Hashable:
    pod = verdict.pod
    workload = workload_of(pod)
    spec: Hashable = pod.shape
    message = verdict.message
    if workload and workload.kind in ("StatefulSet", "DaemonSet"):
        # Each of these has claims or a node of its own, and so a shape of its own.
        spec = pod.labels.get(REVISION_HASH), tuple(pod.requests.items())
        message = message.replace(f'-{pod.name}"', '"')
    return pod.namespace, workload, spec, message, bool(pod.status.nominated_node_name)
