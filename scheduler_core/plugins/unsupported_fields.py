from collections.abc import Iterator

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection, reject_pod
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape


class UnsupportedFields(Filter):
    """Refuses a pod with scheduling fields that Berth cannot judge. No policy can switch this off."""

    retry_on = ()

    def __init__(self, args: Settings, places_gangs: bool = False) -> None:
        super().__init__(args)
        self._places_gangs = places_gangs

    def concerns(self, shape: Shape) -> bool:
        return bool(shape.unsupported) or shape.spec.scheduling_group is not None

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        fields = pod.shape.unsupported
        if pod.spec.scheduling_group is not None and not self._places_gangs:
            fields = fields | {"spec.schedulingGroup": "names a PodGroup, and the profile has GangScheduling disabled"}
        if fields:
            # The fields are named in the pod's status too, since no node's numbers can explain this refusal.
            reason = f"pod has scheduling fields that Berth cannot judge ({', '.join(fields)})"
            yield reject_pod(
                cluster,
                reason,
                "; ".join(f"{path} {problem}" for path, problem in fields.items()),
                code=Code.UNSUPPORTED,
            )
