"""A whole policy, once it is known to be valid."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import DEFAULT_SCHEDULER
from scheduler_core.plugins.base import Plugin
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.policy.errors import PolicyError
from scheduler_core.policy.profile import Profile, build_profile
from scheduler_core.policy.schema import ClientConnection, LeaderElection, ProfileConfig

T = TypeVar("T", bound=Plugin)


@cache
def stock_profile() -> Profile:
    return build_profile(ProfileConfig(), "")


@dataclass(frozen=True, eq=False)
class Policy:
    document: dict[str, Any]
    profiles: dict[str, Profile]
    client: ClientConnection
    election: LeaderElection
    initial_backoff: int
    max_backoff: int
    warnings: tuple[str, ...] = ()  # About settings that are accepted and have no effect.

    def profile_for(self, pod: Pod) -> Profile:
        """Another scheduler's pod is judged as stock kube-scheduler would judge it."""
        return self.profiles.get(pod.spec.scheduler_name) or stock_profile()

    def owns(self, pod: Pod) -> bool:
        """Not where the stock profile stands in for the pod's own scheduler, as it does in a what-if."""
        return self.profile_for(pod) is not stock_profile()

    def filters(self, kind: type[T]) -> list[T]:
        """That plugin of each profile in which it filters."""
        return [plugin for profile in self.profiles.values() if (plugin := profile.at("filter", kind))]

    def ignores(self, resource: str) -> bool:
        """Whether some profile leaves the resource to someone else, so that nodes need not report it."""
        return any(fit.ignores(resource) for fit in self.filters(NodeResourcesFit))

    def check_safe_to_bind(self, replace_default_scheduler: bool) -> None:
        """A file copied from kube-scheduler must not start a fight with it."""
        if replace_default_scheduler:
            return
        remedy = "or start Berth with --replace-default-scheduler"
        if DEFAULT_SCHEDULER in self.profiles:
            raise PolicyError(
                f"profiles[{list(self.profiles).index(DEFAULT_SCHEDULER)}].schedulerName",
                f"a profile named {DEFAULT_SCHEDULER}, or unnamed, would compete with the cluster's own scheduler; "
                f"name it berth, {remedy}",
            )
        if self.election.resource_name == "kube-scheduler":
            raise PolicyError(
                "leaderElection.resourceName",
                f"the Lease kube-scheduler belongs to the cluster's own scheduler; name it berth, {remedy}",
            )
