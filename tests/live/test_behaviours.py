"""What Berth exists for, seen from outside: `berth up` against a real API server."""

from collections import Counter

import pytest

from scheduler_core.objects.node import REGION, ZONE
from tests.builders import GPU, enabling, named, node, node_affinity, owned_by, pod, policy, requirement, service
from tests.commands import query
from tests.live import scenarios
from tests.live.scenarios import lands, place, refuse
from tests.support.processes import wait_for


@pytest.fixture
def schedule(control_plane, start_berth):
    return lambda *arguments, **options: start_berth(f"--kubeconfig={control_plane.kubeconfig}", *arguments, **options)


def test_nodes_are_watched_and_only_healthy_ones_are_used(control_plane, schedule):
    plane = control_plane
    plane.create_all([node("down", ready="False"), node("cordoned", unschedulable=True)])
    plane.create_all([node("gpu", allocatable={GPU: "0"}), pod("trainer", requests={GPU: "4"}, on="gpu")])
    foreign = plane.create(pod("foreign", schedulerName="default-scheduler"))
    schedule()

    assert refuse(plane, pod("web")).startswith("0/3 nodes are available: ")
    repair = pod("device-plugin", meta=owned_by("DaemonSet", "plugin"), affinity=node_affinity(named("gpu")))
    assert place(plane, repair) == "gpu"
    plane.patch(node("gpu"), {"status": {"allocatable": {GPU: "4"}}}, "status")
    assert lands(plane, pod("web")) == "gpu"

    assert refuse(plane, pod("pinned", affinity=node_affinity(named("down"))))
    plane.patch(node("down"), {"status": node("down")["status"]}, "status")
    assert lands(plane, pod("pinned")) == "down"

    assert len(plane.calls("list", "nodes")) == 1
    assert plane.get(foreign) == foreign
    wait_for(
        lambda: {each["regarding"]["name"] for each in plane.events("Scheduled")} == {"web", "device-plugin", "pinned"}
    )
    assert {each["regarding"]["name"] for each in plane.events("FailedScheduling")} == {"web", "pinned"}


def test_match_fields(control_plane, schedule):
    control_plane.create_all([node("a", {"disk": "ssd"}), node("b", {"disk": "ssd"}), node("c")])
    ssd = {"matchExpressions": [requirement("disk", "Exists")]}
    schedule()
    assert place(control_plane, pod("both", affinity=node_affinity(named("a", "NotIn") | ssd))) == "b"
    assert place(control_plane, pod("either", affinity=node_affinity(named("c") | ssd, named("a")))) == "a"
    assert refuse(control_plane, pod("empty", affinity=node_affinity({})))
    assert refuse(control_plane, pod("selected", affinity=node_affinity(named("c")), nodeSelector={"disk": "ssd"}))


def test_a_service_stays_in_its_region_and_spreads_over_its_zones(control_plane, schedule):
    zones = {
        f"{region}{zone}-{index}": {REGION: region, ZONE: region + zone}
        for region in "ew"
        for zone in "ab"
        for index in (1, 2)
    }
    control_plane.create_all(
        [*(node(*each) for each in zones.items()), node("nowhere"), service("web", {"app": "web"})]
    )
    schedule("--policy=regional")
    members = control_plane.create_all(pod(f"web-{index}", {"app": "web"}) for index in range(8))
    placed = Counter(lands(control_plane, each) for each in members)
    assert len({name[0] for name in placed}) == 1
    assert list(placed.values()) == [2, 2, 2, 2]


def test_a_changed_status_is_held_back_but_the_first_is_not(control_plane, schedule):
    control_plane.create_all([node("first"), pod("resident", requests={"cpu": "64"}, on="second")])
    berth = schedule(policy=policy(enabling(StatusRateLimit={"minPodNum": 1, "minIntervalSec": 3600})))
    written = refuse(control_plane, pod("big", requests={"cpu": "64"}))
    control_plane.create(node("second", allocatable={"cpu": "64"}))

    wait_for(lambda: query(berth, "SELECT 1 FROM scheduler_core_ledgerrecord WHERE held_text LIKE '0/2 nodes%'"))
    assert written.startswith("0/1 nodes")
    assert control_plane.refusal_of(pod("big")) == written
    assert len(control_plane.calls("patch", "pods/status")) == 1


def test_volumes_and_preemption(control_plane, schedule):
    schedule()
    scenarios.binds_and_provisions_volumes(control_plane)
    scenarios.preempts_the_least_important(control_plane)
