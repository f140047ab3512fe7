"""How a worker was told to run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from django.conf import settings

from scheduler_core.objects.base import Labels
from scheduler_core.objects.events import AutoscalerEvent
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.policy.loading import Policy, PolicyError
from scheduler_core.policy.pool import check_keeps_filter


@dataclass(frozen=True, kw_only=True)
class Options:
    source: str  # A Worker.Source. The models cannot be imported before Django is set up.
    cluster: str = ""
    observe: bool = False
    replace_default_scheduler: bool = False
    needs_election: bool = False  # It may have peers, of which only one may bind.
    pool: Labels = field(default_factory=lambda: settings.BERTH_NODE_POOL)  # Only nodes with these labels are used.
    autoscaler_events: Callable[[Pod], list[AutoscalerEvent]] = lambda pod: []
    failed_create: Callable[[WorkloadRef], str] = lambda ref: ""
    kubectl_flags: tuple[str, ...] = ()  # They name the cluster in fix commands.

    def check(self, policy: Policy) -> None:
        """Refuses a valid policy that would set this worker against another scheduler, or that it cannot run."""
        if self.observe or self.source == "dump":
            return
        policy.check_safe_to_bind(self.replace_default_scheduler)
        check_keeps_filter(self.pool, policy)
        if policy.extenders and self.source == "cluster":
            from scheduler_core.sources.kube.extenders.transport import tls_of

            for extender in policy.extenders:
                tls_of(extender)  # A missing certificate is to fail now, and not with every pod.
        if self.needs_election and not policy.election.leader_elect:
            raise PolicyError("leaderElection.leaderElect", "false would let two workers bind at once; set it to true")
