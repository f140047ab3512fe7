"""Plugins that the engine has never heard of."""

import re
import textwrap
from pathlib import Path

import pytest
from msgspec.structs import replace

from scheduler_core.cluster.slices import SLICE
from scheduler_core.engine.ports import Result
from scheduler_core.framework.hooks import LineOrder, PostFilter, PreEnqueue, QueueSort, Reserve
from scheduler_core.framework.preemption import PostFilterResult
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


def test_a_gate_that_raises_holds_back_only_its_own_pod_until_it_works_again(with_plugin):
    broken = {"p"}

    class Fragile(PreEnqueue):
        def pre_enqueue(self, pod, cluster):
            if pod.name in broken:
                raise KeyError("oops")

    rig = Rig(node("a"), policy=with_plugin(Fragile))
    rig.put(pod("p"), pod("other"))
    rig.wait(30)
    assert rig.called("bind") == [("other", "a")]
    assert rig.statuses("p")[0] == ("SchedulerError", "Scheduler error: KeyError('oops')", "")
    assert len(rig.tries("p")) < 10
    broken.clear()
    rig.wait(10)
    assert rig.node_of("p") == "a"


@pytest.mark.parametrize("hook", ["line_of", "new_order", "set_head", "next_line", "queues_of", "standings"])
def test_pods_go_by_priority_while_the_queue_sort_plugin_raises(with_plugin, hook, caplog):
    class Order(LineOrder):
        pass

    class Fragile(QueueSort):
        def line_of(self, pod, cluster):
            return pod.name

        def new_order(self, cluster):
            return Order()

    setattr(Order if hasattr(Order, hook) else Fragile, hook, lambda *arguments: 1 / 0)
    rig = Rig(node("a"), *(pod(f"p{n}", priority=n) for n in range(3)), policy=with_plugin(Fragile))
    assert [name for name, _ in rig.called("bind")] == ["p2", "p1", "p0"]
    assert caplog.text.count("Fragile failed in") == (2 if hook == "new_order" else 1)  # The queue is set up twice.


def test_a_pod_is_tried_again_when_unreserve_raises(with_plugin):
    class Fragile(Reserve):
        def reserve(self, pod, row, cluster):
            cluster.assume(pod, replace(cluster.store[Service]["default/s"]))

        def unreserve(self, pod, written, cluster):
            raise KeyError("oops")

    rig = Rig(node("a"), service("s", {}), pod("p"), policy=with_plugin(Fragile), slow=["bind"])
    rig.answer("bind", Result.FAILED, "denied")
    rig.wait(5)
    assert rig.called("bind") == [("p", "a")] * 2


def test_room_that_comes_free_after_a_failed_search_and_during_a_later_plugin_is_not_missed(with_plugin):
    class Slow(PostFilter):
        def post_filter(self, pod, handle):
            yield SLICE
            return PostFilterResult()

    low, high = (pod(name, on="a", requests={"cpu": "2"}, priority=n) for name, n in (("low", 0), ("high", 9)))
    rig = Rig(node("a"), low, high, policy=with_plugin(Slow))
    rig.apply(pod("p", requests={"cpu": "4"}, priority=5))
    rig.scheduler.step()
    rig.delete("high")
    rig.wait(10)
    assert rig.called("evict") == [("low", "p")]
