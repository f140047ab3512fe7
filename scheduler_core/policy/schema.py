"""The fields of a KubeSchedulerConfiguration. Those that Berth has no use for are accepted, and marked."""

from typing import Annotated, Any, Literal

import msgspec

from scheduler_core.framework.arguments import Count, Percent, Settings, duration_seconds
from scheduler_core.objects.affinity import Positive
from scheduler_core.policy.extenders import ExtenderConfig

API_VERSION, KIND = "kubescheduler.config.k8s.io/v1", "KubeSchedulerConfiguration"

_POD_GROUP_POINTS = ("placementGenerate", "placementScore", "podGroupPostFilter")

Name = Annotated[str, msgspec.Meta(pattern=r"^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?)?\Z")]


class LeaderElection(Settings):
    leader_elect: bool = True
    lease_duration: str = ""
    renew_deadline: str = ""
    retry_period: str = ""
    resource_lock: Literal["", "leases"] = ""
    resource_name: Name = ""
    resource_namespace: Name = ""

    def __post_init__(self) -> None:
        self.resource_name = self.resource_name or "berth"
        self.resource_namespace = self.resource_namespace or "kube-system"
        if not self.lease_seconds > self.renew_seconds > self.retry_seconds and self.leader_elect:
            raise ValueError("leaseDuration must be longer than renewDeadline, and that longer than retryPeriod")

    @property
    def lease_seconds(self) -> float:
        return duration_seconds("leaseDuration", self.lease_duration, 15)

    @property
    def renew_seconds(self) -> float:
        return duration_seconds("renewDeadline", self.renew_deadline, 10)

    @property
    def retry_seconds(self) -> float:
        return duration_seconds("retryPeriod", self.retry_period, 2)


class ClientConnection(Settings):
    qps: Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)] = 0  # Below zero, there is no limit.
    burst: Count = 0
    kubeconfig: str = ""  # Unused: Berth connects only to a cluster named on its command line.
    accept_content_types: str = ""  # Unused.
    content_type: str = ""  # Unused.

    def __post_init__(self) -> None:
        self.qps = self.qps or 500
        self.burst = self.burst or 1000


class PluginEntry(Settings):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)] = 0


class PluginSet(Settings):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class Plugins(Settings):
    multi_point: PluginSet | None = None
    pre_enqueue: PluginSet | None = None
    queue_sort: PluginSet | None = None
    pre_filter: PluginSet | None = None
    filter: PluginSet | None = None
    post_filter: PluginSet | None = None
    pre_score: PluginSet | None = None
    score: PluginSet | None = None
    reserve: PluginSet | None = None
    permit: PluginSet | None = None
    pre_bind: PluginSet | None = None
    bind: PluginSet | None = None
    post_bind: PluginSet | None = None
    # Unused: these are the stages of kube-scheduler's cycle for a PodGroup, which GangScheduling does in its own way.
    placement_generate: PluginSet | None = None
    placement_score: PluginSet | None = None
    pod_group_post_filter: PluginSet | None = None

    def by_point(self) -> dict[str, PluginSet]:
        sets = {field.encode_name: getattr(self, field.name) or PluginSet() for field in msgspec.structs.fields(self)}
        return {point: plugin_set for point, plugin_set in sets.items() if point not in _POD_GROUP_POINTS}


class PluginConfig(Settings):
    name: str
    args: dict[str, Any] = {}


class ProfileConfig(Settings):
    scheduler_name: Name = ""
    plugins: Plugins = msgspec.field(default_factory=Plugins)
    plugin_config: tuple[PluginConfig, ...] = ()
    percentage_of_nodes_to_score: Percent = 0  # Unused: every node is scored.


class Configuration(Settings):
    api_version: str
    kind: str
    profiles: Annotated[tuple[ProfileConfig, ...], msgspec.Meta(max_length=100)] = ()
    client_connection: ClientConnection = msgspec.field(default_factory=ClientConnection)
    leader_election: LeaderElection = msgspec.field(default_factory=LeaderElection)
    pod_initial_backoff_seconds: Positive = 1
    pod_max_backoff_seconds: Positive = 10
    extenders: Annotated[tuple[ExtenderConfig, ...], msgspec.Meta(max_length=100)] = ()
    percentage_of_nodes_to_score: Percent = 0  # Unused, as are all below.
    parallelism: Positive = 16
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False
