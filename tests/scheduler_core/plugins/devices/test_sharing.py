"""Devices under queues, gangs and preemption, with the real controllers' part played by the simulation."""

from collections import Counter

import pytest

from scheduler_core.objects.devices import QUOTA_SUFFIX, ResourceClaim
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.loading import parse_policy
from scheduler_core.simulation.simulation import Simulation
from tests.advising import NOW
from tests.builders import decode, enabling, manifest, node, pod, policy
from tests.device_builders import (
    claim_template,
    claiming,
    device_class,
    gpus,
    held,
    resource_claim,
    resource_slice,
    wish,
)
from tests.rig import Rig

GPUS = "gpu" + QUOTA_SUFFIX
GANG = "pod-group.scheduling.sigs.k8s.io"


def queues(**fields):
    return policy(
        enabling(Queues={"queues": [{"name": name, "namespaces": [name]} | own for name, own in fields.items()]})
    )


def within(namespace, obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


class Teams:
    """Nodes with four GPUs each, and in the namespaces a and b a template for each number of them."""

    def __init__(self, document, nodes=1):
        names = [f"n{number}" for number in range(nodes)]
        templates = [within(team, claim_template(f"x{n}", wish(count=n))) for team in "ab" for n in (1, 2, 3, 4)]
        classes = [manifest("PriorityClass", name, value=value) for name, value in (("high", 100), ("low", 0))]
        objects = [device_class(), *map(node, names), *(resource_slice(name, gpus(4)) for name in names)]
        self.simulation = Simulation(list(map(decode, objects + templates + classes)), parse_policy(document), NOW)
        self.evicted = []
        self.simulation.scheduler_api.on_preempted = lambda victim, preemptor: self.evicted.append(victim.name)

    def start(self, team, *names, size=1, gang=False, priority="low", settle=True):
        uses = [{"name": "gpu", "resourceClaimTemplateName": f"x{size}"}]
        labels = {f"{GANG}/name": names[0], f"{GANG}/min-available": str(len(names))} if gang else None
        for name in names:
            new = pod(name, labels, meta={"namespace": team}, resourceClaims=uses, priorityClassName=priority)
            self.simulation.apply(decode(new))
        if settle:
            self.simulation.settle()

    def end(self, key):
        self.simulation.server.delete(self.pod(key))
        self.simulation.settle()

    def pod(self, key):
        return self.simulation.world.get(Pod, key)

    @property
    def devices(self):
        results = [
            (each.namespace, one.id) for each in self.simulation.world.all(ResourceClaim) for one in each.results
        ]
        assert len({device for _, device in results}) == len(results), "a device was given twice"
        return Counter(team for team, _ in results)

    @property
    def use(self):
        standings = self.simulation.scheduler.policy.queue_sort.standings(self.simulation.cluster)
        return Counter({each.name: each.use.get(GPUS, 0) for each in standings})


def test_a_limit_holds_devices_by_class_until_a_pod_ends():
    teams = Teams(queues(a={"limit": {GPUS: 3}}))
    teams.start("a", "two", size=2)
    teams.start("a", "more", size=2)
    assert teams.devices == teams.use == Counter(a=2)
    condition = teams.pod("a/more").scheduled_condition
    assert condition.reason == "QueueAtLimit"
    assert "2 of 3 devices of class gpu, and the pod needs 2. Held by a/two (2)" in condition.message
    teams.end("a/two")
    assert teams.pod("a/more").spec.node_name
    assert teams.devices == teams.use == Counter(a=2)


def test_a_gang_fits_under_a_limit_whole_or_not_at_all():
    teams = Teams(queues(a={"limit": {GPUS: 3}}))
    teams.start("a", "p", "q", size=2, gang=True)
    assert not teams.devices
    assert "the gang needs 4, so it can never start" in teams.pod("a/p").scheduled_condition.message


def test_a_shared_claim_counts_once():
    labels = {f"{GANG}/name": "g", f"{GANG}/min-available": "3"}
    members = [claiming(name, "c", labels=labels) for name in "pqr"]
    objects = device_class(), node("a"), resource_slice("a", gpus(4)), resource_claim("c", wish(count=2))
    rig = Rig(*objects, *members, claiming("later", "c"), policy=queues(default={"limit": {GPUS: 2}}))
    assert [rig.node_of(name) for name in ("p", "q", "r", "later")] == ["a"] * 4
    assert [each.use[GPUS] for each in rig.report.queues] == [2]


def test_queues_share_devices_by_weight():
    teams = Teams(queues(a={"weight": 3}, b={}), nodes=2)
    for team in "ba":
        teams.start(team, *(f"{team}{number}" for number in range(8)), settle=False)
    teams.simulation.take_turn()
    teams.simulation.settle()
    assert teams.devices == Counter(a=6, b=2)


def test_a_guarantee_takes_back_only_the_devices_that_it_needs_and_keeps_them_from_the_borrower():
    teams = Teams(queues(a={"guarantee": {GPUS: 2}}, b={}))
    teams.start("b", *(f"b{number}" for number in range(7)), priority="high")
    teams.start("a", "owner", size=2)
    assert (len(teams.evicted), teams.devices) == (2, Counter(a=2, b=2))
    teams.start("a", "beyond")
    assert (len(teams.evicted), teams.use) == (2, Counter(a=2, b=2))


def test_freed_devices_are_awaited_and_kept_while_the_controller_releases_them():
    borrowers = {name: (on, f"gpu-{n}") for name, on, n in (("w", "a", 0), ("x", "a", 1), ("y", "b", 0), ("z", "b", 1))}
    objects = [device_class(), *map(node, "ab"), *(resource_slice(name, gpus(2)) for name in "ab")]
    for name, (on, device) in borrowers.items():
        objects += [held(name, on, device, by=name), claiming(name, name, on=on)]
    objects += [within("a", resource_claim("c", wish(count=2))), claiming("owner", "c", meta={"namespace": "a"})]
    rig = Rig(*objects, policy=queues(a={"guarantee": {GPUS: 2}}))
    first, second = (name for name, _ in rig.called("evict"))
    rig.delete(first)
    rig.delete(second)
    rig.wait(20)
    rig.put(resource_claim(first), claiming("rival", first, priority=100))
    rig.wait(20)
    assert (len(rig.called("evict")), rig.node_of("rival")) == (2, None)
    rig.put(resource_claim(second))
    rig.wait(20)
    assert (rig.node_of("owner"), rig.node_of("rival")) == (borrowers[first][0], None)


def test_priority_alone_takes_no_device_but_a_gang_preempts_for_its_whole_minimum():
    teams = Teams(policy({}), nodes=2)
    teams.start("b", "b0", "b1", "b2", "b3", size=2)
    teams.start("a", "single", size=2, priority="high")
    teams.start("a", "big0", "big1", "big2", size=4, gang=True, priority="high")
    assert teams.evicted == []
    teams.end("a/single")
    teams.start("a", "p", "q", "r", size=2, gang=True, priority="high")
    assert (len(teams.evicted), teams.devices) == (3, Counter(a=6, b=2))


def test_devices_are_kept_for_a_gang_that_has_waited_long():
    teams = Teams(policy({}))
    teams.start("b", "b0", "b1", size=2)
    teams.start("a", "p", "q", size=2, gang=True)
    teams.simulation.now += 301
    teams.simulation.settle()
    teams.start("b", "small")
    teams.end("b/b0")
    assert teams.devices == Counter(b=2)
    teams.end("b/b1")
    assert (teams.evicted, teams.devices) == ([], Counter(a=4))


def test_a_gang_that_does_not_fit_gives_back_the_devices_that_an_earlier_leader_allocated():
    labels = {f"{GANG}/name": "g", f"{GANG}/min-available": "2"}
    objects = (
        device_class(),
        node("a"),
        resource_slice("a", gpus(1)),
        held("c", "a", "gpu-0", by="p"),
        resource_claim("d"),
    )
    rig = Rig(*objects, claiming("p", "c", labels=labels), claiming("q", "d", labels=labels))
    assert [(write.after.name, write.after.status.allocation) for write in rig.api.writes] == [("c", None)]


@pytest.mark.parametrize("how", ["required", "preferred"])
def test_a_gang_takes_the_rack_whose_devices_fit_it_most_tightly(how):
    racks = {f"r{number:02}": 1 for number in range(10)} | {"roomy": 8, "tight": 2}
    objects = [device_class(), claim_template("t")]
    for rack, count in racks.items():
        size = {"cpu": "4" if count == 1 else "16" if rack == "roomy" else "64"}
        for name in (f"{rack}-a", f"{rack}-b"):
            objects += [node(name, {"rack": rack}, allocatable=size), resource_slice(name, gpus(count))]
    labels = {f"{GANG}/name": "g", f"{GANG}/min-available": "4"}
    meta = {"annotations": {f"kueue.x-k8s.io/podset-{how}-topology": "rack"}}
    uses = [{"name": "gpu", "resourceClaimTemplateName": "t"}]
    objects += [pod(f"p{n}", labels, requests={"cpu": "1"}, meta=meta, resourceClaims=uses) for n in range(4)]
    simulation = Simulation(list(map(decode, objects)), parse_policy(policy({})), NOW)
    simulation.settle()
    assert {each.spec.node_name for each in simulation.world.all(Pod)} == {"tight-a", "tight-b"}
