"""The clusters and pending pods on which scheduling is timed."""

import random

from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import ZONE
from tests.builders import GPU, manifest, named, node, node_affinity, pod, pod_term, requirement, service, spread
from tests.device_builders import DRIVER, amounts, claiming, device, device_class, resource_claim, resource_slice, wish
from tests.gang_builders import gang, gpu_nodes

SMALL = {"cpu": "100m", "memory": "256Mi"}
SERVICES = 50
GANG = 50
VICTIM = {"app": "victim"}
ACCELERATORS = ("small", "medium", "large")


def fleet(count):
    return [node(f"n{index}", {ZONE: "abc"[index % 3]}) for index in range(count)]


def residents(count, nodes):
    """Running pods, thirty to an application."""
    tiny, running = {"cpu": "10m", "memory": "16Mi"}, {"phase": "Running"}
    return (
        pod(f"r{index}", {"app": f"old-{index // 30}"}, requests=tiny, on=f"n{index % nodes}", status=running)
        for index in range(count)
    )


def replicas(nodes, pods):
    """Like pods, with requests and nothing else."""
    return fleet(nodes), [pod(f"p{index}", requests=SMALL) for index in range(pods)]


def services(nodes, pods):
    """The pods of many Services, which spread by default."""
    members = [{"app": f"s{index}"} for index in range(SERVICES)]
    cluster = fleet(nodes) + [service(labels["app"], labels) for labels in members]
    return cluster, [pod(f"p{index}", members[index % SERVICES], requests=SMALL) for index in range(pods)]


def zones(nodes, pods):
    """One application that must stay even over three zones."""
    rules = [spread({"app": "even"}, ZONE)]
    members = [
        pod(f"p{index}", {"app": "even"}, requests=SMALL, topologySpreadConstraints=rules) for index in range(pods)
    ]
    return fleet(nodes), members


def solitary(nodes, pods):
    """At most one pod to a node, by anti-affinity."""
    apart = {"podAntiAffinity": {REQUIRED: [pod_term({"app": "solo"})]}}
    count = min(pods, nodes * 3 // 4)
    return fleet(nodes), [pod(f"p{index}", {"app": "solo"}, requests=SMALL, affinity=apart) for index in range(count)]


def agents(nodes, pods):
    """A DaemonSet: each pod is pinned to its node."""
    pins = (node_affinity(named(f"n{index % nodes}")) for index in range(pods))
    return fleet(nodes), [pod(f"p{index}", requests=SMALL, affinity=pin) for index, pin in enumerate(pins)]


def mixed(nodes, pods):
    """Jobs of 200 sizes, half of which want a kind of GPU."""
    dice = random.Random(0)
    resources = {"cpu": "64", "memory": "256Gi", GPU: "8"}
    cluster = [node(f"n{index}", {"gpu": dice.choice(ACCELERATORS)}, allocatable=resources) for index in range(nodes)]

    def job(index):
        size = dice.randint(1, 200)
        requests = {"cpu": f"{size * 50}m", "memory": f"{size * 100}Mi"}
        if size % 2:
            return pod(f"p{index}", requests=requests)
        kind = {"matchExpressions": [requirement("gpu", "In", ACCELERATORS[size % 3])]}
        return pod(f"p{index}", requests=requests | {GPU: "1"}, affinity=node_affinity(kind))

    return cluster, [job(index) for index in range(pods)]


def backlog(nodes, pods):
    """Half the pods fit nowhere, and no two of those are alike."""
    sizes = ({"cpu": f"{4001 + index}m"} if index % 2 else SMALL for index in range(pods))
    return fleet(nodes), [pod(f"p{index:06}", requests=size) for index, size in enumerate(sizes)]


def gangs(nodes, pods):
    """Gangs of 50 whose members each fill a node. kube-scheduler 1.34 knows no gangs, and places them pod by pod."""
    jobs = range(max(min(nodes, pods) // GANG, 1))
    size = min(GANG, nodes, pods)
    return gpu_nodes(nodes), [member for job in jobs for member in gang(f"job{job}", size)]


def preemption(nodes, pods):
    """A fifth as many nodes, each full with four pods. Every new pod must evict three."""
    count = nodes // 5
    ending_at_once = {"requests": {"cpu": "900m"}, "terminationGracePeriodSeconds": 0}
    victims = [pod(f"v{index}", VICTIM, on=f"n{index % count}", **ending_at_once) for index in range(4 * count)]
    urgent = {"requests": {"cpu": "3"}, "priorityClassName": "urgent", "priority": 10}
    preemptors = [pod(f"p{index}", {"app": "urgent"}, **urgent) for index in range(min(pods, count // 2))]
    return [manifest("PriorityClass", "urgent", value=10), *fleet(count), *victims], preemptors


def guarded(nodes, pods):
    """A fifth as many preemptors, which stay even over the zones. A budget guards every victim, so no node is good."""
    cluster, preemptors = preemption(nodes, pods)
    for preemptor in preemptors:
        preemptor["spec"]["topologySpreadConstraints"] = [spread({"app": "urgent"}, ZONE)]
    budget = manifest("PodDisruptionBudget", "guard", spec={"maxUnavailable": 0, "selector": {"matchLabels": VICTIM}})
    return [*cluster, budget], preemptors[: max(len(preemptors) // 5, 1)]


def devices(nodes, pods):
    """A fifth as many nodes, with eight GPUs each. Every pod has a claim of its own, for the larger of two kinds."""
    machines, count = max(nodes // 5, 2), min(pods, nodes) * 2 // 5

    def gpus(number):
        memory = amounts(memory=("40Gi", "80Gi")[number % 2])
        return [device(f"gpu-{index}", {"uuid": f"{number}-{index}"}, capacity=memory) for index in range(8)]

    slices = [resource_slice(f"n{number}", gpus(number)) for number in range(machines)]
    large = wish(f'device.capacity["{DRIVER}"].memory.isGreaterThan(quantity("64Gi"))')
    claims = [resource_claim(f"c{index}", large) for index in range(count)]
    claimants = [claiming(f"p{index}", f"c{index}", requests=SMALL) for index in range(count)]
    return [device_class(), *fleet(machines), *slices, *claims], claimants


WITH_ROOM = replicas, services, zones, solitary, agents, mixed, backlog
WORKLOADS = {make.__name__: make for make in (*WITH_ROOM, gangs, preemption, guarded, devices)}
