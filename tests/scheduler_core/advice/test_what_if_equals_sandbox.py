"""A what-if on a running scheduler's snapshot foretells what the same change, made by hand in its sandbox, leads to."""

import copy

import pytest

from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.advice.what_if.simulation import simulate
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.objects.node import HOSTNAME, ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.loading import parse_policy, read_policy
from scheduler_core.sources.sandbox.source import SandboxSource
from tests.advising import NOW, dump_of, taint
from tests.builders import decode, node, owned_by
from tests.random_cluster import RandomCluster

# A snapshot does not say how often each pod has been tried. With backoffs of several lengths, that can decide which of
# two pods of one priority gets the last place.
POLICY = parse_policy(read_policy("default") | {"podMaxBackoffSeconds": 1})


class Sandbox:
    def __init__(self, seed):
        self.now, self.random = NOW, RandomCluster(seed)
        self.manifests = self.random.manifests(placed=0, pending=22)
        self.source = SandboxSource(map(decode, self.manifests), lambda: self.now)
        self.world = self.source.world
        self.scheduler = Scheduler(POLICY, self.source.api, self.world.clock)
        self.source.start(self.scheduler)
        self.run()
        self.nodes = [one for one in self.manifests if one["kind"] == "Node"]

    def run(self):
        for _ in range(40):
            while self.scheduler.step() | self.world.advance():
                pass
            self.now += 1

    def adopt_pods_on(self, names):
        """Only they get a controller, so that this test need not play one for the victims of preemption."""
        self.adopted = [pod for pod in self.world.all(Pod) if pod.spec.node_name in names]
        for pod in self.adopted:
            self.world.put(decode(self.manifest_of(pod, pod.uid, nodeName=pod.spec.node_name)))

    def restart_adopted(self):
        for pod in sorted(self.adopted, key=lambda pod: pod.spec.node_name):
            self.world.put(decode(self.manifest_of(pod, f"{pod.uid}-again")))

    def manifest_of(self, pod, uid, **spec):
        made = copy.deepcopy(next(one for one in self.manifests if one["metadata"].get("uid") == pod.uid))
        made["metadata"] |= owned_by("Job", "job") | {"uid": uid}
        made["spec"] |= spec
        return made

    def placements(self):
        return {pod.key: pod.spec.node_name for pod in self.world.all(Pod)}


def drain(box):
    target = box.nodes[0]
    box.adopt_pods_on([name := target["metadata"]["name"]])
    yield Scenario(drain=(name,)), None
    taints = [*target["spec"]["taints"], taint("node.kubernetes.io/unschedulable")]
    box.world.put(decode(target | {"spec": {"unschedulable": True, "taints": taints}}))
    box.restart_adopted()


def lose_zone(box):
    zone = next(zone for one in box.nodes if (zone := one["metadata"]["labels"].get(ZONE)))
    lost = [one for one in box.nodes if one["metadata"]["labels"].get(ZONE) == zone]
    box.adopt_pods_on([one["metadata"]["name"] for one in lost])
    yield Scenario(lose=(zone,)), None
    for one in copy.deepcopy(lost):
        one["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
        one["spec"]["taints"] += [
            taint("node.kubernetes.io/unreachable", effect=e) for e in ("NoSchedule", "NoExecute")
        ]
        box.world.put(decode(one))
    box.restart_adopted()


def add_nodes(box):
    model = box.nodes[0]
    yield Scenario(add=((model["metadata"]["name"], 2),)), None
    labels = {key: value for key, value in model["metadata"]["labels"].items() if key != HOSTNAME}
    for number in (1, 2):
        size, taints = model["status"]["allocatable"], model["spec"]["taints"]
        box.world.put(decode(node(f"n0-new-{number}", labels, allocatable=size, taints=taints)))


def apply_manifest(box):
    pods = [box.random.pod() for _ in range(5)]
    yield Scenario(), dump_of(pods, box.scheduler.snapshot())
    for one in pods:
        box.world.put(decode(one))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("change", [drain, lose_zone, add_nodes, apply_manifest])
def test_a_what_if_gives_the_same_result_as_the_change(change, seed):
    box = Sandbox(seed)
    steps = change(box)
    scenario, manifest = next(steps)
    box.run()
    expected, snapshot = box.placements(), box.scheduler.snapshot()
    untouched = copy.deepcopy(snapshot)

    answer = simulate(snapshot, POLICY, scenario, box.now, manifest)

    assert box.scheduler.snapshot() == untouched
    next(steps, None)
    box.run()
    expected |= {f"{fate.namespace}/{fate.name}": fate.node for fate in answer.placed + answer.pending}
    for fate in answer.lost:
        expected.pop(f"{fate.namespace}/{fate.name}", None)
    assert box.placements() == expected
