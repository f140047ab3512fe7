from collections.abc import Iterator

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection, reject_pod
from scheduler_core.objects.pod import Pod


class UnsupportedFields(Filter):
    """Refuses a pod with scheduling fields that Berth cannot judge. No policy can switch this off."""

    retry_on = ()

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if fields := pod.shape.unsupported:
            # The fields are named in the pod's status too, since no node's numbers can explain this refusal.
            reason = f"pod has scheduling fields that Berth cannot judge ({', '.join(fields)})"
            yield reject_pod(
                cluster,
                reason,
                "; ".join(f"{path} {problem}" for path, problem in fields.items()),
                code=Code.UNSUPPORTED,
            )
