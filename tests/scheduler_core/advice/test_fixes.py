import msgspec
import pytest

from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import HOSTNAME, ZONE
from tests import storage_builders as storage
from tests.advising import advised, member, summaries, taint
from tests.builders import (
    GPU,
    container,
    enabling,
    manifest,
    named,
    node,
    node_affinity,
    pod,
    pod_term,
    policy,
    requirement,
    spread,
)
from tests.judging import judged
from tests.patching import patched

PORT_80 = [container(ports=[{"containerPort": 80, "hostPort": 80}])]


def test_a_pod_that_fits_needs_no_advice():
    advice = advised(pod("p"), node("a"))

    assert (advice.fixes, advice.notes) == ([], [])


def test_a_request_is_lowered_to_the_most_that_is_free():
    neighbours = pod("x", requests={"cpu": "2800m"}, on="a"), pod("y", requests={"cpu": "3"}, on="b")

    add, lower = advised(pod("p", requests={"cpu": "6"}), node("a"), node("b"), *neighbours).fixes

    assert (lower.summary, lower.nodes) == ("Lower the cpu request from 6 to 1.2", ["a"])
    assert "80% less cpu" in lower.gives_up
    assert (add.summary, add.nodes) == ("Add a node like a, with 6 cpu allocatable", ["new-node-1"])


def test_the_largest_containers_give_way_and_the_overhead_does_not():
    containers = [container({"memory": "20Gi"}), container({"memory": "1Gi"}, name="side")]
    subject = pod(
        "p", containers=containers, initContainers=[container({"memory": "18Gi"})], overhead={"memory": "1Gi"}
    )

    spec = advised(subject, node("a")).fixes[0].changes[0].patch["spec"]

    requests = [one["resources"]["requests"]["memory"] for one in spec["containers"] + spec["initContainers"]]
    assert requests == ["14Gi", "1Gi", "14Gi"]


def test_no_request_is_lowered_to_nothing():
    assert summaries(pod("p", requests={GPU: "1"}), node("a")) == [f"Add a node like a, with 1 {GPU} allocatable"]


def test_fixes_come_least_disruptive_first_and_five_at_most():
    nodes = [
        node("cordoned", {"disk": "ssd"}, unschedulable=True),
        node("cordoned-too", {"disk": "ssd"}, unschedulable=True),
        node("kept", {"disk": "ssd"}, taints=[taint("team", "ml")]),
        node("plain"),
    ]

    assert summaries(pod("p", nodeSelector={"disk": "ssd"}), *nodes) == [
        "Uncordon cordoned",
        "Tolerate the taint team=ml:NoSchedule",
        "Label plain with disk=ssd",
        "Remove disk=ssd from the nodeSelector",
        "Remove the taint team=ml:NoSchedule from kept",
    ]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [({"pool": "genral"}, "pool=genral to pool=general"), ({"pol": "general"}, "pol=general to pool=general")],
)
def test_a_slip_in_a_selector_is_corrected_to_the_nearest_that_exists(selector, expected):
    advice = advised(
        pod("p", nodeSelector=selector), *(node(pool, {"pool": pool}) for pool in ("gpu", "general", "io"))
    )

    assert (advice.fixes[0].summary, advice.fixes[0].nodes) == (f"Change the selector {expected}", ["general"])
    assert "scaled to zero" in advice.notes[0]
    assert not any("=genral" in fix.command for fix in advice.fixes)


def test_a_host_port_moves_to_the_next_that_is_free_as_a_last_resort():
    next_door = pod("y", containers=[container(ports=[{"containerPort": 80, "hostPort": 81}])], on="a")

    found = summaries(pod("p", containers=PORT_80), node("a"), pod("x", containers=PORT_80, on="a"), next_door)

    assert found == ["Add a node like a", "Change the host port 80/TCP to 82"]


@pytest.mark.parametrize(("crowd", "expected"), [(1, "Raise maxSkew over"), (3, "Make the spread over")])
def test_a_spread_is_relaxed_no_further_than_it_must_be(crowd, expected):
    nodes = node("a", {ZONE: "a"}), node("b", {ZONE: "b"}, ready="False")
    subject = pod("p", {"app": "x"}, topologySpreadConstraints=[spread({"app": "x"}, ZONE)])

    assert summaries(subject, *nodes, *(pod(f"x{n}", {"app": "x"}, on="a") for n in range(crowd)))[0].startswith(
        expected
    )


def test_only_the_affinity_term_that_is_in_the_way_is_relaxed():
    rules = {"podAntiAffinity": {REQUIRED: [pod_term({"app": "absent"}), pod_term({"app": "x"})]}}

    found = summaries(pod("p", affinity=rules), node("a"), pod("x", {"app": "x"}, on="a"))

    assert found == [f"Make the anti-affinity to app=x over {HOSTNAME} a preference", "Add a node like a"]


def test_replicas_that_each_want_a_zone_give_the_rule_up_together():
    apart = {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"}, ZONE)]}}}
    cluster = [node(zone, {ZONE: zone}) for zone in "ab"] + [member("web", zone, on=zone, **apart) for zone in "ab"]
    subject = member("web", "c", **apart)

    [fix] = msgspec.to_builtins(advised(subject, *cluster).fixes)

    assert fix["summary"] == (
        f"Make the anti-affinity to app=web over {ZONE} a preference, "
        "and set maxUnavailable to 2 in the strategy of Deployment web"
    )
    assert "kubectl patch deployment web" in fix["command"]
    assert "restart, perhaps on other nodes: web-a, web-b." in fix["gives_up"]
    *others, changed = patched([*cluster, subject], [one for one in fix["changes"] if one["kind"] == "Pod"])
    assert judged(changed, *others).fits == fix["nodes"] == ["a"]


def test_changes_are_combined_where_no_single_one_is_enough():
    fix = advised(pod("p", requests={"cpu": "5"}), node("a", taints=[taint("spot")], unschedulable=True)).fixes[0]

    assert fix.summary == "Uncordon a, tolerate the taint spot:NoSchedule, and lower the cpu request from 5 to 4"
    assert [change.kind for change in fix.changes] == ["Node", "Pod"]


def test_an_uncordon_takes_the_taint_of_the_cordon_along():
    cordoned = node("a", unschedulable=True, taints=[taint("node.kubernetes.io/unschedulable")])

    fix = advised(pod("p"), cordoned).fixes[0]

    assert (fix.command, fix.changes[0].patch) == (
        "kubectl uncordon a",
        {"spec": {"unschedulable": None, "taints": None}},
    )


@pytest.mark.parametrize(
    "key",
    [
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/disk-pressure",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupted",
        "karpenter.sh/unregistered",
        "node.cilium.io/agent-not-ready",
        "startup-taint.cluster-autoscaler.kubernetes.io/driver",
        "node-role.kubernetes.io/control-plane",
        "node-role.kubernetes.io/master",
    ],
)
@pytest.mark.parametrize("cordoned", [False, True])
def test_a_node_with_a_managed_taint_is_left_alone(key, cordoned):
    full = node("full", allocatable={"pods": "1"}), pod("x", on="full")

    fixes = advised(pod("p"), node("a", taints=[taint(key)], unschedulable=cordoned), *full).fixes

    assert [fix.nodes for fix in fixes] == [["new-node-1"]]
    assert key not in str(fixes)


def test_a_node_that_an_autoscaler_drains_is_not_uncordoned_even_for_a_pod_that_tolerates_its_taint():
    leaving = node("a", taints=[taint("ToBeDeletedByClusterAutoscaler")], unschedulable=True)
    subject = pod("p", tolerations=[{"key": "ToBeDeletedByClusterAutoscaler", "operator": "Exists"}])

    assert summaries(subject, leaving) == []


def test_no_fix_aims_at_a_broken_node_even_where_the_policy_would_allow_it():
    assert summaries(pod("p"), node("a", ready="False", unschedulable=True), policy=policy()) == []


def test_an_existing_node_is_never_given_a_zone_that_it_is_not_in():
    assert summaries(pod("p", nodeSelector={ZONE: "north"}), node("a", {ZONE: "west"})) == [
        f"Change the selector {ZONE}=north to {ZONE}=west",
        f"Add a node like a, with {ZONE}=north",
    ]


def test_a_new_node_is_in_the_zone_of_the_volume_and_has_room_for_daemons():
    disk = storage.volume("v", zone="north", claim="c"), storage.claim("c", volume="v")
    subject = pod("p", requests={"cpu": "4"}, volumes=storage.mounts("c"))

    [fix] = advised(subject, node("a", {ZONE: "west"}), member("logs", 0, kind="DaemonSet", on="a"), *disk).fixes

    new = fix.changes[0].patch
    assert new["metadata"]["labels"] == {HOSTNAME: "new-node-1", ZONE: "north"}
    assert new["status"]["allocatable"]["cpu"] == "5"


def test_a_daemon_is_not_sent_to_another_node():
    subject = member("logs", 0, cpu="5", kind="DaemonSet", affinity=node_affinity(named("a")))

    assert summaries(subject, node("a"), node("b", allocatable={"cpu": "8"})) == ["Lower the cpu request from 5 to 4"]


def test_a_label_that_the_policy_requires_is_advised():
    rules = policy(enabling(NodeLabel={"presentLabels": ["audited"]}))

    assert summaries(pod("p"), node("a"), policy=rules)[0] == "Label a with audited=true"


@pytest.mark.parametrize(
    ("spec", "others", "words"),
    [
        ({"volumes": storage.mounts("c")}, [], "The claim default/c does not exist"),
        ({"volumes": storage.mounts("c")}, [storage.claim("c")], "no provisioner will come"),
    ],
)
def test_what_no_change_can_mend_is_said_in_words(spec, others, words):
    advice = advised(pod("p", **spec), node("a"), *others)

    assert (advice.fixes, len(advice.notes)) == ([], 1)
    assert words in advice.notes[0]


def test_a_device_plugin_that_has_stopped_reporting_is_named():
    notes = advised(pod("p", requests={GPU: "1"}), node("a"), pod("x", requests={GPU: "1"}, on="a")).notes

    assert "a may take the pod once its device plugin reports again" in " ".join(notes)


def test_a_node_that_is_not_ready_is_worth_waiting_for():
    (note,) = advised(pod("p"), node("a", ready="False")).notes

    assert note == "a may take the pod once it is ready (Ready is False). Look at its kubelet."


def test_no_port_is_changed_on_the_hosts_network():
    listening = {"containers": PORT_80, "hostNetwork": True}

    assert summaries(pod("p", **listening), node("a"), pod("x", on="a", **listening)) == ["Add a node like a"]


OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"


@pytest.mark.parametrize(
    "spec",
    [
        {"nodeSelector": {OS: "windows"}},
        {"affinity": node_affinity({"matchExpressions": [requirement(OS, "In", "windows")]})},
    ],
)
def test_a_windows_pod_is_not_sent_to_linux(spec):
    found = summaries(pod("p", **spec), node("a", {OS: "linux"}))

    assert found == [f"Add a worker node, with {OS}=windows, with 1 cpu allocatable"]


@pytest.mark.parametrize("spec", [{}, {"os": {"name": "linux"}}, {"nodeSelector": {"pool": "web"}}])
def test_a_linux_pod_is_not_sent_to_windows(spec):
    full = node("a", {OS: "linux", "pool": "web"}, allocatable={"pods": "1"}), pod("x", on="a")
    windows = node("win", {OS: "windows"}, taints=[taint("os", "windows")])

    assert summaries(pod("p", **spec), *full, windows) == ["Add a node like a"]


def test_a_softened_node_affinity_still_requires_the_operating_system():
    term = {"matchExpressions": [requirement(OS, "In", "linux"), requirement(ZONE, "Exists")]}

    fix = advised(pod("p", affinity=node_affinity(term)), node("a", {OS: "linux"}), node("w", {OS: "windows"})).fixes[0]

    assert (fix.summary.endswith("except for the operating system"), fix.nodes) == (True, ["a"])


def test_another_architecture_comes_last_and_says_what_the_image_needs():
    new_node, other = advised(pod("p", nodeSelector={ARCH: "arm64"}), node("a", {ARCH: "amd64"})).fixes

    assert (new_node.summary, new_node.command) == (f"Add a node like a, with {ARCH}=arm64", "")
    assert "images must support amd64" in other.gives_up


@pytest.mark.parametrize(
    ("rule", "offered"),
    [
        ({"type": "Container", "min": {"cpu": "4"}}, True),
        ({"type": "Container", "min": {"cpu": "4001m"}}, False),
        ({"type": "Pod", "min": {"cpu": "4001m"}}, False),
        ({"type": "Pod", "maxLimitRequestRatio": {"cpu": "1.25"}}, True),
        ({"type": "Pod", "maxLimitRequestRatio": {"cpu": "1.2"}}, False),
    ],
)
def test_no_request_is_cut_to_what_a_limit_range_refuses(rule, offered):
    subject = pod("p", containers=[container(resources={"requests": {"cpu": "5"}, "limits": {"cpu": "5"}})])

    found = summaries(subject, node("a"), manifest("LimitRange", "rules", spec={"limits": [rule]}))

    assert ("Lower the cpu request from 5 to 4" in found) == offered


@pytest.mark.parametrize(("memory_limit", "named"), [("1Gi", True), ("2Gi", False)])
def test_the_loss_of_the_guaranteed_class_is_named(memory_limit, named):
    resources = {"requests": {"cpu": "5", "memory": "1Gi"}, "limits": {"cpu": "5000m", "memory": memory_limit}}

    fix = advised(pod("p", containers=[container(resources=resources)]), node("a")).fixes[0]

    assert ("from Guaranteed to Burstable" in fix.gives_up) == named


def test_a_well_known_sidecar_is_not_cut_where_the_template_is_unseen():
    subject = member("web", 0, containers=[container({"cpu": "3"}, "istio-proxy"), container({"cpu": "3"})])

    containers = advised(subject, node("a")).fixes[0].changes[0].patch["spec"]["containers"]

    assert [one["resources"]["requests"]["cpu"] for one in containers] == ["3", "1"]


def test_a_daemon_that_a_new_label_drives_off_its_node_is_named():
    agent = member("agent", 0, kind="DaemonSet", on="a", nodeSelector={"disk": "hdd"})

    fixes = advised(pod("p", nodeSelector={"disk": "nvme"}), node("a", {"disk": "hdd"}), agent).fixes

    assert "default/agent-0 stops" in next(fix.gives_up for fix in fixes if fix.summary.startswith("Label a"))
