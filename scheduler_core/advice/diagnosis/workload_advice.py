"""The notes and fixes for a whole workload, worked out on a copy of the cluster."""

from scheduler_core.advice.adviser import Advice, Adviser
from scheduler_core.advice.diagnosis.missing_pods import lacks_pods, nodes_left_out
from scheduler_core.advice.diagnosis.notes import notes_on_placed
from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.workloads import DaemonSet

MOST_GROUPS = 3


def advice_for(status: WorkloadStatus, cluster: Cluster, adviser: Adviser) -> Advice:
    """One pod stands for each group that is not ready. The fixes are those of the largest group that has any."""
    names = [group.examples[0] for group in status.groups if not group.ready][:MOST_GROUPS]
    pods = [pod for pod in cluster.pods.values() if pod.name in names and pod.namespace == status.namespace]
    advice = Advice([], [])
    for pod in sorted(pods, key=lambda pod: names.index(pod.name)):
        found = adviser.advise(pod) if pod.pending else Advice(notes=notes_on_placed(pod, cluster))
        advice = Advice(advice.fixes or found.fixes, list(dict.fromkeys(advice.notes + found.notes)))
    if not advice.fixes and (status.refusal or lacks_pods(status)):
        advice.fixes = adviser.advise_workload(status.ref)
    if status.kind == "DaemonSet" and (daemon_set := cluster.store[DaemonSet].get(status.ref.key)):
        advice.notes += nodes_left_out(daemon_set, filter(None, cluster.nodes.objects))
    return advice
