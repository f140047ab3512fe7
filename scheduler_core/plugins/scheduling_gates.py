from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.hooks import PreEnqueue
from scheduler_core.framework.results import Gate
from scheduler_core.objects.pod import Pod


class SchedulingGates(PreEnqueue):
    """Leaves a pod alone until its scheduling gates are removed."""

    def pre_enqueue(self, pod: Pod, cluster: Cluster) -> Gate | None:
        if not pod.spec.scheduling_gates:
            return None
        names = ", ".join(gate.name for gate in pod.spec.scheduling_gates)
        return Gate(names, f"Waiting for its scheduling gates: {names}.")
