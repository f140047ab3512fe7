"""A cycle leaves out the plugins that say a pod is no concern of theirs, so they must have nothing to say about it."""

import pytest

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.hooks import Filter, Plugin, PreBind, Reserve
from scheduler_core.framework.results import PreBindStatus
from scheduler_core.objects.releases import ServerVersion
from scheduler_core.plugins.registry import PLUGINS
from scheduler_core.policy.loading import parse_policy
from tests import device_builders as devices
from tests.builders import GPU, container, decode, pod
from tests.random_cluster import EVERY_RULE, RandomCluster

POLICY = parse_policy(EVERY_RULE)
UNUSUAL = [
    devices.device_class(extendedResourceName=GPU),
    devices.claiming("claims", "missing"),
    pod("user-namespace", hostNetwork=True, hostUsers=False),
    pod("restarts", containers=[container(restartPolicyRules=[{"action": "RestartAllContainers"}])]),
    pod("unknown-word", preemptionPolicy="Sometimes"),
]


@pytest.mark.parametrize("seed", range(10))
def test_a_plugin_that_is_left_out_would_have_done_nothing(seed):
    cluster = Cluster.of(map(decode, RandomCluster(seed).manifests(pending=30) + UNUSUAL))
    cluster.apply(ServerVersion.of("v1.37.0"))
    POLICY.configure(cluster)
    row, left_out = cluster.nodes.rows[0], set()
    for each in cluster.pending_pods():
        for plugin in POLICY.profile_for(each).plugins.values():
            if plugin.concerns(each.shape):
                continue
            left_out.add(type(plugin))
            assert isinstance(plugin, Filter)
            found = [*plugin.pre_filter(each, cluster), *plugin.filter(each, cluster, NodeInfos(cluster, each))]
            assert not found, (plugin.name, each.name)
            if isinstance(plugin, Reserve):
                plugin.reserve(each, row, cluster)
                assert not cluster.assumed
            if isinstance(plugin, PreBind):
                assert plugin.pre_bind(each, cluster.nodes.names[row], cluster) == PreBindStatus()
    assert left_out == {kind for kind in PLUGINS.values() if kind.concerns is not Plugin.concerns}
