from collections.abc import Iterator

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.hooks import Filter
from scheduler_core.framework.results import Rejection, reject_pod
from scheduler_core.objects.pod import Pod


class DynamicResources(Filter):
    """Refuses a pod with resourceClaims, which Berth cannot evaluate. No policy can switch this off."""

    points = ("preEnqueue", "postFilter", "reserve", "preBind")
    retry_on = ()

    class Args(Settings):
        filter_timeout: str | None = None

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        if claims := pod.spec.resource_claims:
            reason = "resourceClaims are not evaluated, since Berth has no dynamic resource allocation"
            yield reject_pod(cluster, reason, "claims " + ", ".join(claim.name for claim in claims))
