import pytest

from berth.cli import main
from berth.explain.gaps import COMPLETE_DUMP
from scheduler_core.files.dump import Dump, encode_dump
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.kinds import KINDS
from tests.builders import GPU, decode, manifest, named, node, node_affinity, owned_by, pod
from tests.device_builders import claiming, device_class, gpus, held, resource_claim, resource_slice, wish

TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
CLUSTER = [
    node("a", {"disk": "ssd"}),
    node("b", {"disk": "hdd"}, allocatable={"cpu": 8, "memory": "4Gi"}),
    node("batch", {"pool": "batch"}, allocatable={"cpu": 64}, taints=[TAINT]),
    node("gpu", allocatable={GPU: 1}),
    node("gpu-restarted", allocatable={GPU: 0}),
    pod("on-a", on="a", requests={"cpu": 2.8}),
    pod("on-gpu", on="gpu", requests={"cpu": 4, GPU: 1}),
    pod("on-gpu-restarted", on="gpu-restarted", requests={GPU: 1}),
]


def mounting(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


@pytest.mark.parametrize(
    ("spec", "lead", "obstacles"),
    [
        (
            {"requests": {"cpu": 3}, "nodeSelector": {"disk": "ssd"}},
            " On a, the one node that it selects:",
            ["Insufficient cpu: needs 3 cpu; the most free is 1.2, on a"],
        ),
        (
            {"requests": {"cpu": 9}},
            " On the 3 nodes that admit it:",
            ["Insufficient cpu: needs 9 cpu; the most free is 8, on b; even empty, the largest of them has 8"],
        ),
        (
            {"requests": {"cpu": 2, "memory": "8Gi"}},
            " On the 3 nodes that admit it:",
            [
                "Insufficient cpu on 2 nodes: needs 2 cpu; the most free is 1.2, on a",
                "Insufficient memory on 1 node: needs 8Gi memory; the most free is 4Gi, on b; even empty, that node "
                "has 4Gi",
            ],
        ),
        (
            {"nodeSelector": {"pool": "batch"}},
            " On batch, the one node that it selects:",
            ["Taint not tolerated: does not tolerate dedicated=batch:NoSchedule"],
        ),
        (
            {"affinity": node_affinity(named("a")), "nodeSelector": {"disk": "hdd"}},
            " On a, the one node that it is pinned to:",
            ["Node selector or affinity not matched: wants disk=hdd, node has ssd"],
        ),
        (
            {"nodeSelector": {"disk": "sdd"}},
            "",
            ["Node selector or affinity not matched: no node matches disk=sdd; nodes have 'hdd', 'ssd'"],
        ),
        (
            {"requests": {GPU: 1}},
            " On gpu, the one node that has nvidia.com/gpu and that admits it:",
            [
                "Insufficient nvidia.com/gpu: needs 1 nvidia.com/gpu; none is free",
                "Node is out of sync, which rules out 1 more: Its pods request 1 nvidia.com/gpu where it reports 0",
            ],
        ),
        (
            {"requests": {"example.com/fpga": 1}},
            "",
            ["Insufficient example.com/fpga: needs 1 example.com/fpga; none is offered"],
        ),
        (
            {"volumes": mounting("data")},
            " No choice of node can help:",
            ['persistentvolumeclaim "data" not found: there is no claim default/data'],
        ),
    ],
)
def test_it_leads_with_the_answer(text, spec, lead, obstacles):
    answer = text([*CLUSTER, pod("web", **spec)]).split("\n\n")[0]
    assert answer.split("\n  ") == [f"default/web fits on none of 5 nodes.{lead}", *obstacles]


def test_it_groups_nodes_by_cause_and_lists_the_nearest_misses(text):
    causes, misses = text([*CLUSTER, pod("web", requests={"cpu": 2, "memory": "8Gi"})]).split("\n\n")[2:4]
    assert causes.splitlines()[:2] == [
        "  Nodes  With this alone  Cause",
        "      2                2  Insufficient cpu: needs 2 cpu; the most free is 1.2, on a",
    ]
    assert misses.splitlines()[:2] == ["  Nearest misses", "    a    Insufficient cpu: needs 2, 1.2 of 4 free"]


def test_a_pod_that_fits_gets_the_best_nodes_with_scores_that_add_up(text):
    answer, scores = text([*CLUSTER, pod("web")]).split("\n\n")[:2]
    heading, total, *plugins = (line.split() for line in scores.splitlines())
    assert (answer, heading) == ("default/web fits on 2 of 5 nodes, best on b.", ["Best", "nodes", "b", "a"])
    assert [int(number) for number in total[1:]] == [sum(int(row[at]) for row in plugins) for at in (1, 2)]


def test_a_placed_pod_is_judged_without_itself(text):
    out = text(CLUSTER, "--pod", "on-a")
    assert out.startswith("default/on-a is on a. Judged afresh, it fits on 2 of 5 nodes.")
    assert "Its own node ranks 2 of 2." in out


SAID = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/9 nodes. preemption: none."}]}


@pytest.mark.parametrize(
    ("spec", "remark"),
    [
        ({"schedulerName": "default-scheduler"}, "Its scheduler is default-scheduler. Berth has judged it by"),
        ({"schedulerName": "volcano", "meta": {"uid": "1"}}, "Is one named volcano running?"),
        ({"schedulingGates": [{"name": "quota"}]}, "is held by its scheduling gates: quota. Otherwise it fits on 2"),
        ({"status": SAID}, "Its scheduler last said: 0/9 nodes.\n"),
        ({"status": SAID}, "Either the cluster has changed since"),
        ({"schedulerName": "default-scheduler", "meta": {"uid": "1"}}, "Is one named default-scheduler running?"),
        ({"priority": 5, "requests": {"cpu": 3}, "nodeSelector": {"disk": "ssd"}}, "A scheduler does that by itself"),
        ({"status": {"nominatedNodeName": "a"}}, "It is nominated to a"),
        (
            {"priority": 5, "requests": {"cpu": 3}, "nodeSelector": {"disk": "ssd"}, "preemptionPolicy": "Never"},
            "make room on a by evicting default/on-a (priority 0), but its preemptionPolicy is Never.",
        ),
    ],
)
def test_remarks(text, spec, remark):
    assert remark in text([*CLUSTER, pod("web", **spec)])


def test_it_says_when_replicas_fit_alone_but_not_together(text):
    spec = {"replicas": 20, "template": pod("ignored", requests={"cpu": 1})}
    out = text([*CLUSTER, {"kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}])
    assert out.startswith("default/web (from the template of a Deployment) fits on 2")
    assert "room for at most 9 of the 20 pods." in out.splitlines()[1]


def test_a_gated_pod_is_not_counted_as_one_that_would_fit(text):
    out = text([*CLUSTER, pod("p"), pod("q", schedulingGates=[{"name": "quota"}])])
    assert out.startswith("2 pods judged against 5 nodes: 0 can go nowhere, 1 would fit, 1 held by scheduling gates.")


def test_causes_that_apply_to_every_node_are_not_repeated_in_a_table(text):
    assert "With this alone" not in text([node("a"), pod("p", requests={"cpu": 5, "memory": "20Gi"})])


def test_a_dump_without_nodes_is_not_taken_for_a_cluster_without_them(text):
    assert "If this is a dump, add them to it." in text([pod("p")])


def test_a_custom_resource_is_not_passed_over_in_silence(text):
    custom = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "r"}}
    assert "RayCluster default/r is a custom resource, so its pods are not judged." in text([*CLUSTER, custom])


def test_nothing_pending(text):
    assert text(CLUSTER) == "No pod is pending, among 3 pods and 5 nodes.\n"


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        ("ReplicaSet", lambda n: {}),
        ("StatefulSet", lambda n: {"volumes": mounting(f"data-web-{n}")}),
        ("DaemonSet", lambda n: {"affinity": node_affinity(named(f"n{n}"))}),
    ],
)
def test_replicas_are_folded_and_nodes_are_summed_up(text, kind, own):
    nodes = [node(f"n{n}", allocatable={"cpu": f"{1000 + n}m"}) for n in range(300)]
    pods = [pod(f"web-{n}", requests={"cpu": 6}, meta=owned_by(kind, "web"), **own(n)) for n in range(300)]
    out = text([*nodes, *pods])
    assert out.startswith("default/web-0 (and 299 more like it) fits on none of 300 nodes.")
    assert len(out.partition("Fixes, each tested")[0].splitlines()) < 20


def test_many_unlike_pods_get_a_line_each_up_to_a_limit(text):
    out = text([*CLUSTER, *(pod(f"p{n:03}", requests={"cpu": 100 + n}) for n in range(150))])
    tally, overview = out.split("\n\n")[:2]
    assert tally == "150 pods judged against 5 nodes: 150 can go nowhere, 0 would fit."
    assert overview.splitlines()[1].startswith("   1  default/p000  Insufficient cpu: needs 100 cpu")
    assert overview.splitlines()[101:] == ["And 50 more pods, which --output json lists."]
    assert out.count("Nearest misses") == 10


BY_TEAM = {"podAffinity": {REQUIRED: [{"topologyKey": "z", "namespaceSelector": {"matchLabels": {"team": "a"}}}]}}
MOUNTS = pod("web", volumes=mounting("data"))


@pytest.mark.parametrize(
    ("manifests", "gap"),
    [
        ([pod("web")], "The input has no nodes."),
        ([node("a"), pod("web")], "every node looks empty."),
        ([*CLUSTER, pod("lost", on="z")], "Pods are on nodes that the input does not have: z."),
        ([*CLUSTER, MOUNTS], "no persistentvolumeclaims, and default/web mounts the claim data."),
        ([*CLUSTER, MOUNTS, manifest("PersistentVolumeClaim", "data")], "no storageclasses"),
        (
            [*CLUSTER, MOUNTS, manifest("PersistentVolumeClaim", "data", spec={"volumeName": "v"})],
            "no persistentvolumes",
        ),
        ([*CLUSTER, pod("web", affinity=BY_TEAM)], "no namespaces"),
        ([*CLUSTER, pod("web", priorityClassName="high")], "no PriorityClass high"),
    ],
)
def test_it_says_what_the_input_lacks(explain, text, manifests, gap):
    for said in (text(manifests), explain(manifests, "--output=json")[2]):
        assert gap in said
        assert said.endswith(f"{COMPLETE_DUMP}\n")


def test_a_claim_that_is_missing_among_others_is_no_gap(text):
    assert "incomplete" not in text([*CLUSTER, MOUNTS, manifest("PersistentVolumeClaim", "other")])


def test_only_the_first_script_is_shown_unless_the_pod_is_named(text):
    manifests = [node("a", {"pool": "general"}), node("b", {"pool": "io"}, allocatable={"cpu": "8"})]
    manifests.append(pod("p", requests={"cpu": "5"}, nodeSelector={"pool": "general"}))

    overview, named_pod = text(manifests), text(manifests, "--pod=p")

    assert (overview.count("stop() {"), overview.count("Add --pod default/p to see its command.")) == (1, 1)
    assert named_pod.count("stop() {") == 2


def test_devices_with_different_holders_are_described_on_one_node(text):
    objects = [device_class(), resource_claim("c", wish(count=2)), claiming("p", "c")]
    for name in "ab":
        objects += [node(name), resource_slice(name, gpus(2)), held(f"on-{name}", name, "gpu-0", by=f"holder-{name}")]

    assert text(objects).splitlines()[1] == (
        "  Claimed devices not available: claim c: request r0 needs 2 of class gpu, 1 of 2 free "
        "(1 held by default/holder-a) (on a, for example)"
    )


def test_a_complete_dump_without_placed_pods_lacks_nothing(tmp_path, capsys):
    dump = Dump([decode(node("a")), decode(pod("web"))], {kind.__name__ for kind in KINDS})
    (tmp_path / "dump.json").write_bytes(b"\n".join(encode_dump(dump)))
    assert main(["explain", str(tmp_path / "dump.json")]) == 0
    out = capsys.readouterr().out
    assert "fits on 1 of 1" in out and "incomplete" not in out


def test_a_templates_gang_is_judged_whole_if_the_input_has_its_minimum(text):
    labels = {"pod-group.scheduling.sigs.k8s.io/name": "train", "pod-group.scheduling.sigs.k8s.io/min-available": "4"}

    def job(labels, name="train", parallelism=1):
        spec = {"schedulerName": "berth", "containers": [{"name": "main", "image": "train"}]}
        template = {"metadata": {"labels": labels}, "spec": spec}
        spec = {"template": template, "parallelism": parallelism}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}

    jobs = [job(labels, "launcher"), job(labels, "workers", 3)]
    assert "needs 4 pods at once:\n  3 of 4 members fit" in text([node("a", allocatable={"pods": "3"}), *jobs])
    assert "waits with its gang" not in text([node("a", allocatable={"pods": "4"}), *jobs])
    assert "Its pods form the gang train." in text([node("a"), job(labels)])
    assert "gang" not in text([node("a"), job({})])
