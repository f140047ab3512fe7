"""Every plugin that a policy can name."""

from scheduler_core.framework.hooks import Plugin
from scheduler_core.plugins.default_preemption import DefaultPreemption
from scheduler_core.plugins.devices.dynamic_resources import DynamicResources
from scheduler_core.plugins.gangs.plugin import GangScheduling
from scheduler_core.plugins.image_locality import ImageLocality
from scheduler_core.plugins.inter_pod_affinity.plugin import InterPodAffinity
from scheduler_core.plugins.node_affinity import NodeAffinity
from scheduler_core.plugins.node_declared_features import NodeDeclaredFeatures
from scheduler_core.plugins.node_health import NodeHealth
from scheduler_core.plugins.node_label import NodeLabel
from scheduler_core.plugins.node_name import NodeName
from scheduler_core.plugins.node_ports import NodePorts
from scheduler_core.plugins.node_resources_balanced_allocation import NodeResourcesBalancedAllocation
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.plugins.node_unschedulable import NodeUnschedulable
from scheduler_core.plugins.pod_topology_spread import PodTopologySpread
from scheduler_core.plugins.queues.plugin import Queues
from scheduler_core.plugins.scheduling_gates import SchedulingGates
from scheduler_core.plugins.service_affinity import ServiceAffinity
from scheduler_core.plugins.service_anti_affinity import ServiceAntiAffinity
from scheduler_core.plugins.service_spreading import ServiceSpreading
from scheduler_core.plugins.stages import (
    DefaultBinder,
    PrioritySort,
    StatusRateLimit,
)
from scheduler_core.plugins.taint_toleration import TaintToleration
from scheduler_core.plugins.unsupported_fields import UnsupportedFields
from scheduler_core.plugins.volumes.node_volume_limits import NodeVolumeLimits
from scheduler_core.plugins.volumes.volume_binding import VolumeBinding
from scheduler_core.plugins.volumes.volume_restrictions import VolumeRestrictions
from scheduler_core.plugins.volumes.volume_zone import VolumeZone

# kube-scheduler's defaults, with their weights. The order decides which reason a pod's message counts.
_STOCK: dict[type[Plugin], int] = {
    SchedulingGates: 0,
    PrioritySort: 0,
    NodeUnschedulable: 0,
    NodeName: 0,
    TaintToleration: 3,
    NodeAffinity: 2,
    NodePorts: 0,
    NodeResourcesFit: 1,
    VolumeRestrictions: 0,
    NodeVolumeLimits: 0,
    VolumeBinding: 0,
    VolumeZone: 0,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 2,
    DefaultPreemption: 0,
    NodeResourcesBalancedAllocation: 1,
    ImageLocality: 1,
    DefaultBinder: 0,
    NodeDeclaredFeatures: 0,
}
_OWN: list[type[Plugin]] = [
    GangScheduling,
    Queues,
    NodeHealth,
    ServiceSpreading,
    ServiceAntiAffinity,
    ServiceAffinity,
    NodeLabel,
    StatusRateLimit,
    UnsupportedFields,
]

# kube-scheduler enables these under feature gates, so its configurations may name them.
WITHOUT_EFFECT = {
    "TopologyPlacementGenerator": "GangScheduling chooses a gang's topology domain itself",
    "PodGroupPodsCount": "GangScheduling chooses a gang's topology domain itself",
    "DeferredPodScheduling": "Berth evicts no pod to make room for a resize",
}

STOCK: dict[str, int] = {plugin.name: weight for plugin, weight in _STOCK.items()}
ON_BY_DEFAULT: dict[str, int] = STOCK | {GangScheduling.name: 0}
PLUGINS: dict[str, type[Plugin]] = {plugin.name: plugin for plugin in (*_STOCK, *_OWN)}


def installed_names() -> list[str]:
    """The plugins that other packages list. The search takes time, so look in PLUGINS first."""
    from scheduler_core.plugins.installed import discovery

    return [name for name in discovery.listed() if name not in PLUGINS and name not in WITHOUT_EFFECT]


def is_known(name: str) -> bool:
    return name in PLUGINS or name in installed_names()


def plugin_named(name: str) -> type[Plugin]:
    """For a name that `is_known`."""
    if name in PLUGINS:
        return PLUGINS[name]
    from scheduler_core.plugins.installed import discovery

    return discovery.load(name)
