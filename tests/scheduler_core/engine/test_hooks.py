"""Plugins that the engine has never heard of."""

import re
import textwrap
from pathlib import Path

import pytest
from msgspec.structs import replace

from scheduler_core.engine.ports import Result
from scheduler_core.framework.hooks import LineOrder, PreEnqueue, QueueSort, Reserve
from scheduler_core.framework.results import Gate
from scheduler_core.objects.groups import Service
from scheduler_core.plugins.registry import PLUGINS
from tests.builders import enabling, node, pod, policy, service
from tests.rig import Rig

ARCHITECTURE = Path(__file__).parents[3] / "docs/architecture.md"


@pytest.fixture
def with_plugin(monkeypatch):
    def enabled(plugin, **args):
        monkeypatch.setitem(PLUGINS, plugin.name, plugin)
        return policy(enabling(**{plugin.name: args}))

    return enabled


def test_the_rule_in_the_docs_filters_preempts_and_wakes(with_plugin):
    source = re.search(r"## Add a rule.*?```python\n(.*?)```", ARCHITECTURE.read_text(), re.DOTALL)[1]
    exec(textwrap.dedent(source), names := {"__name__": __name__})
    rig = Rig(node("a"), pod("first"), pod("second"), policy=with_plugin(names["NodeCrowding"], mostPods=1))
    assert rig.statuses("second")[0].message.startswith("0/1 nodes are available: 1 node(s) were crowded.")

    rig.put(pod("urgent", priority=9))
    assert rig.called("evict") == [("first", "urgent")]
    for leaving in ("first", "urgent"):
        rig.delete(leaving)
        rig.wait(10)
    assert [name for name, _ in rig.called("bind")] == ["first", "urgent", "second"]


def test_a_gate_is_asked_again_when_a_kind_that_it_reads_changes(with_plugin):
    class NeedsAService(PreEnqueue):
        reads = (Service,)

        def pre_enqueue(self, pod, cluster):
            return None if cluster.groups.services_of(pod) else Gate("No Service", "No Service selects it.")

    rig = Rig(node("a"), pod("p", {"app": "p"}), policy=with_plugin(NeedsAService))
    rig.put(service("other", {"app": "other"}))
    assert (rig.api.calls, rig.pods["p"].cause) == ([], "No Service")
    rig.put(service("own", {"app": "p"}))
    assert rig.node_of("p") == "a"


def test_a_plugin_picks_the_line_from_which_the_next_pod_comes(with_plugin):
    class FewestPlaced(QueueSort):
        def line_of(self, pod, cluster):
            return pod.labels["team"]

        def new_order(self, cluster):
            class Order(LineOrder):
                def next_line(self):
                    teams = [each.labels["team"] for each, _ in cluster.placed.by_uid.values()]
                    return min(self.heads, key=lambda team: (teams.count(team), team))

            return Order()

    pods = (pod(f"{team}{n}", {"team": team}, requests={"cpu": "1"}) for team in "xy" for n in range(4))
    rig = Rig(node("a"), *pods, policy=with_plugin(FewestPlaced))
    rig.delete("y0")
    assert [name for name, _ in rig.called("bind")] == ["x0", "y0", "x1", "y1", "y2"]


def test_what_a_plugin_wrote_is_undone_when_the_bind_fails(with_plugin):
    def labelled(obj, labels):
        return replace(obj, metadata=replace(obj.metadata, labels=labels))

    class Marks(Reserve):
        def reserve(self, pod, row, cluster):
            cluster.assume(pod, labelled(cluster.store[Service]["default/s"], {"for": pod.name}))

        def unreserve(self, pod, written, cluster):
            return [labelled(after, {}) for _, after in written]

    rig = Rig(node("a"), service("s", {}), pod("p"), policy=with_plugin(Marks), slow=["bind"])
    rig.answer("bind", Result.FAILED, "denied")
    assert [call.verb for call in rig.api.calls] == ["update", "bind", "status", "update"]
