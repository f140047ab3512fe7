"""A whole policy, once it is known to be valid."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

from scheduler_core.cluster.arrays import Column
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.gangs import Gang
from scheduler_core.framework.hooks import Plugin, QueueSort
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import QUOTA_SUFFIX, DeviceClass
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import DEFAULT_SCHEDULER
from scheduler_core.plugins.devices.counts import ClassCounts
from scheduler_core.plugins.devices.dynamic_resources import DynamicResources
from scheduler_core.plugins.devices.inventory import is_backed_by_class
from scheduler_core.plugins.gangs.plugin import GangScheduling
from scheduler_core.plugins.node_health import NodeHealth
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.plugins.stages import PrioritySort
from scheduler_core.policy.errors import PolicyError
from scheduler_core.policy.extenders import Extender
from scheduler_core.policy.profile import Profile, build_profile
from scheduler_core.policy.schema import ClientConnection, LeaderElection, ProfileConfig
from scheduler_core.policy.strict import convert

T = TypeVar("T", bound=Plugin)

LIKE_KUBE_SCHEDULER: dict[str, dict[str, Any]] = {
    # A pod has `schedulingGroup` only where kube-scheduler has gangs. No other scheduler keeps room as Berth does.
    GangScheduling.name: {"nativeOnly": True, "reserveAfterSec": (1 << 31) - 1},
    DynamicResources.name: {"copyKubeSchedulerFaults": True},
}


def stock_profile(scheduler_name: str = DEFAULT_SCHEDULER) -> Profile:
    """Stands in for another scheduler. One with a name of its own, such as Volcano, is taken to heed every gang."""
    return _stock_profile(native_gangs_only=scheduler_name == DEFAULT_SCHEDULER)


@cache
def _stock_profile(native_gangs_only: bool) -> Profile:
    gangs = LIKE_KUBE_SCHEDULER[GangScheduling.name] | {"nativeOnly": native_gangs_only}
    entries = [
        {"name": name, "args": args} for name, args in (LIKE_KUBE_SCHEDULER | {GangScheduling.name: gangs}).items()
    ]
    return build_profile(convert({"pluginConfig": entries}, ProfileConfig, ""), "")


@dataclass(frozen=True, eq=False)
class Policy:
    document: dict[str, Any] = field(repr=False)  # With its extenders' keys.
    profiles: dict[str, Profile]
    client: ClientConnection
    election: LeaderElection
    initial_backoff: int
    max_backoff: int
    warnings: tuple[str, ...] = ()  # About settings that are accepted and have no effect, or may not do what was meant.
    extenders: tuple[Extender, ...] = ()

    def profile_for(self, pod: Pod) -> Profile:
        """Another scheduler's pod is judged as stock kube-scheduler would judge it."""
        return self.profiles.get(pod.spec.scheduler_name) or stock_profile(pod.spec.scheduler_name)

    @cached_property
    def own_schedulers(self) -> frozenset[str]:
        """Not the names for which the stock profile only stands in, as it does in a forecast."""
        return frozenset(name for name, profile in self.profiles.items() if profile is not stock_profile(name))

    def shares_cluster_for(self, pod: Pod) -> bool:
        """Whether Berth places the pod itself, beside a default scheduler that it does not replace."""
        return pod.spec.scheduler_name in self.own_schedulers and DEFAULT_SCHEDULER not in self.own_schedulers

    def extenders_for(self, pod: Pod) -> list[Extender]:
        """Those that have a say in where the pod goes. Berth knows none of another scheduler's."""
        if not self.extenders or pod.spec.scheduler_name not in self.own_schedulers:
            return []
        return [extender for extender in self.extenders if extender.is_interested(pod)]

    def extenders_not_asked(self, pods: Iterable[Pod]) -> list[str]:
        """The note, if one is due, for an answer about these pods that was worked out without any call."""
        involved = {each for pod in pods for each in self.extenders_for(pod)} if self.extenders else ()
        if not (names := [extender.name for extender in self.extenders if extender in involved]):
            return []
        subject = f"extender {names[0]} was" if len(names) == 1 else f"extenders {', '.join(names)} were"
        return [f"The {subject} not asked for this answer, and may refuse nodes or prefer others."]

    def gang_of(self, pod: Pod, cluster: Cluster) -> Gang | None:
        grouping = self.profile_for(pod).grouping
        return grouping.gang_of(pod, cluster) if grouping else None

    def backoff(self, attempts: int) -> int:
        """The seconds to wait after so many failed attempts."""
        return min(self.initial_backoff << min(max(attempts - 1, 0), 30), self.max_backoff)

    @cached_property
    def queue_sort(self) -> QueueSort:
        """All profiles share one queue."""
        sorters = [profile.queue_sort for profile in self.profiles.values()]
        return next((sorter for sorter in sorters if not isinstance(sorter, PrioritySort)), sorters[0])

    @cached_property
    def read_before_bind(self) -> frozenset[type[Object]]:
        """The kinds whose changes can end a pod's wait in PreBind."""
        return frozenset(kind for each in self.profiles.values() for plugin in each.pre_binds for kind in plugin.reads)

    @cached_property
    def forget_nodes_after(self) -> int:
        """Seconds for which a node may be idle and not Ready before the pages put it away."""
        return max(args.forget_after_sec for args in [p.args for p in self.filters(NodeHealth)] or [NodeHealth.Args()])

    @cached_property
    def out_of_sync_grace(self) -> int | None:
        """The longest that a profile keeps ordinary pods off an out-of-sync node, in seconds. None if none does."""
        return max((plugin.args.out_of_sync_grace_sec for plugin in self.filters(NodeHealth)), default=None)

    def configure(self, cluster: Cluster) -> None:
        """Builds the indexes that the plugins need, and judges anew which nodes are out of sync."""
        for profile in (stock_profile(), *self.profiles.values()):
            for plugin in profile.plugins.values():
                for index in plugin.indexes:
                    cluster.build_index(index)
        self.review_nodes(cluster)

    def review_nodes(self, cluster: Cluster) -> None:
        cluster.states.is_ignored = lambda resource: self.ignores(resource) or is_backed_by_class(resource, cluster)
        for row in cluster.usage.overdrawn_rows():
            cluster.review_node(row)

    def devices_by_class(self, cluster: Cluster) -> dict[str, tuple[Column, Column]]:
        """By each DeviceClass's quota name: how many devices each node has, and how many of them are free."""
        classes = sorted(cluster.store[DeviceClass])
        return {name + QUOTA_SUFFIX: ClassCounts.of(name, cluster).columns() for name in classes}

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
