"""A cluster in which the namespace `shop` meets another team at every turn.

Every name that belongs to the other team holds SECRET, and no other name does.
"""

from scheduler_core.engine.scheduling.preemption.history import PreemptionHold
from scheduler_core.models import DecisionRecord, LedgerRecord, PodRecord
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import HOSTNAME, ZONE
from tests.advising import budget, deployment, member
from tests.builders import GPU, container, enabling, manifest, node, pod, policy, requirement, service
from tests.device_builders import claiming, device_class, gpus, held, resource_claim, resource_slice
from tests.gang_builders import gang
from tests.stage import Stage

SECRET = "quokka"
OURS, THEIRS = "shop", f"{SECRET}-ns"
OUR_QUEUE, THEIR_QUEUE = "sellers", f"{SECRET}-queue"
SEAT = "example.com/seat"
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
POLICY = policy(
    enabling(
        Queues={
            "queues": [
                {"name": "company", "limit": {GPU: "8"}},
                {"name": "seated", "namespaces": [OURS, THEIRS], "podSelector": {"matchLabels": {"seat": "yes"}}}
                | {"limit": {SEAT: "1"}},
                {"name": OUR_QUEUE, "parent": "company", "namespaces": [OURS], "guarantee": {"memory": "1Gi"}},
                {"name": THEIR_QUEUE, "parent": "company", "namespaces": [THEIRS]},
            ]
        }
    )
)


def within(namespace, *manifests):
    return [one | {"metadata": one["metadata"] | {"namespace": namespace}} for one in manifests]


def in_pool(name):
    return {"nodeSelector": {"pool": name}}


def their(name, on, cpu="3", **spec):
    """The one pod of a Deployment."""
    return member(f"{SECRET}-{name}", 0, cpu, on=on, status=RUNNING, **spec)


def open_two_teams():
    port = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
    shunned = {"matchExpressions": [requirement("app", "In", "shunned", f"{SECRET}-label")]}
    term = {"topologyKey": HOSTNAME, "namespaces": [OURS], "labelSelector": shunned}
    scratch = [{"name": f"{SECRET}-scratch", "emptyDir": {}}]
    seat = {"labels": {"seat": "yes"}, "requests": {SEAT: "1"}}
    pools = ("port", "anti", "device", "gpu", "prey", "hunted", "move", "budget", "spare")
    equipped = {"gpu": {GPU: "16", SEAT: "4"}}
    stage = Stage(
        *(node(name, {"pool": name, ZONE: "ab"[len(name) % 2]}, allocatable=equipped.get(name)) for name in pools),
        *(manifest("Namespace", name) for name in (OURS, THEIRS)),
        device_class(),
        resource_slice("device", gpus(1)),
        *within(
            THEIRS,
            their("listener", "port", containers=port, **in_pool("port")),
            their("loner", "anti", affinity={"podAntiAffinity": {REQUIRED: [term]}}),
            held(f"{SECRET}-claim", "device", "gpu-0", by=f"{SECRET}-trainer"),
            claiming(f"{SECRET}-trainer", f"{SECRET}-claim", on="device", status=RUNNING),
            pod(f"{SECRET}-gpus", requests={GPU: "8"}, on="gpu", status=RUNNING),
            pod(f"{SECRET}-sitter", **seat, on="gpu", status=RUNNING),
            their("victim", "prey", **in_pool("prey")),
            budget(f"{SECRET}-broken", f"{SECRET}-victim", minAvailable=1),
            their("movable", "move", volumes=scratch),
            service(f"{SECRET}-service", {"app": f"{SECRET}-movable"}),
            their("guarded", "budget"),
            budget(f"{SECRET}-budget", f"{SECRET}-guarded", minAvailable=1),
        ),
        *within(
            OURS,
            member("evicted", 0, "3", on="hunted", status=RUNNING, **in_pool("hunted")),
            member("web", 0, "100m", on="move", status=RUNNING),
            service("web", {"app": "web"}),
        ),
        policy=POLICY,
        ago=60,
    )
    stage.put(
        *within(
            THEIRS,
            pod(f"{SECRET}-hunter", requests={"cpu": "3"}, priority=100, **in_pool("hunted")),
            pod(f"{SECRET}-deleted", **in_pool("spare")),
            deployment(f"{SECRET}-huge", 2, "99"),
            *gang(f"{SECRET}-gang", 2),
        ),
        *within(
            OURS,
            pod("listener", containers=port, **in_pool("port")),
            pod("shunned", {"app": "shunned"}, **in_pool("anti")),
            resource_claim("device"),
            claiming("trainer", "device"),
            pod("gpus", requests={GPU: "1"}),
            pod("sitter", **seat),
            pod("hunter", requests={"cpu": "3"}, priority=100, **in_pool("prey")),
            member("mover", 0, "3", **in_pool("move")),
            *gang("team", 2, gpus=1),
            *(pod(name, requests={"cpu": "98"}) for name in ("on-hold-0", "on-hold-1", "failed")),
        ),
    )
    stage.put(*within(OURS, pod("latecomer", requests={"cpu": "1"}, **in_pool("hunted"))))
    stage.delete(*within(THEIRS, pod(f"{SECRET}-deleted")))
    _add_what_needs_a_real_server()
    return stage


def _add_what_needs_a_real_server():
    """A hold after another scheduler took freed room, and an eviction that the API server refused."""
    for number in range(2):
        hold = PreemptionHold(300, 0, "prey", f"{THEIRS}/{SECRET}-taker-{number} of default-scheduler")
        _rewrite(f"on-hold-{number}", hold.cause, f"preemption: {hold.message}")
    _rewrite("failed", "Eviction failed", f'{THEIRS}/{SECRET}-victim: pods "{SECRET}-victim" is forbidden')


def _rewrite(name, cause, message):
    PodRecord.objects.filter(name=name).update(cause=cause, message=message, status_message=message)
    DecisionRecord.objects.filter(name=name).update(cause=cause, message=message)
    LedgerRecord.objects.filter(name=name).update(written_text=message, held_text=message, write_error=message)
