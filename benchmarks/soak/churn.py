"""Pods, gangs and nodes that come and go in a nearly full cluster with queues, and the rules that must hold."""

import contextlib
import itertools
import random
import time
from collections import Counter, deque

import urllib3

from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import HOSTNAME, ZONE
from tests.builders import node, service
from tests.gang_builders import MINIMUM, NAME
from tests.live.load import PODS_PER_NODE, job, pods_by_node
from tests.support.api_client import Refused
from tests.support.processes import wait_for

NODES = 30
POPULATION = NODES * PODS_PER_NODE + 10
ENDING_EACH_SECOND = 15
GANG_SIZE = 4
HALF_BOUND_SECONDS = 120  # Longer than any fault, and the recovery from it.
LONER = {"app": "loner"}  # At most one on a node.
APART = {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": LONER}, "topologyKey": HOSTNAME}]}}
STEADY, STEADY_PODS = {"app": "steady"}, 8  # Never more pods than their queue is guaranteed, so none may be evicted.
MOST_GANGS = 6
QUEUES = [
    {
        "name": "gangs",
        "podSelector": {"matchExpressions": [{"key": NAME, "operator": "Exists"}]},
        "guarantee": {"pods": str(4 * GANG_SIZE)},
        "limit": {"pods": str(MOST_GANGS * GANG_SIZE)},
    },
    {"name": "steady", "podSelector": {"matchLabels": STEADY}, "guarantee": {"pods": str(STEADY_PODS)}},
    {"name": "default", "weight": 4},
]


def node_of(pod):
    return pod["spec"].get("nodeName", "")


def gang_of(pod):
    return pod["metadata"].get("labels", {}).get(NAME)


def is_victim(pod):
    """No kubelet runs, so an evicted pod stays until the churn ends it."""
    return "deletionTimestamp" in pod["metadata"]


def with_their_gangs(ending, pods):
    names, gangs = {pod["metadata"]["name"] for pod in ending}, set(filter(None, map(gang_of, ending)))
    return [pod for pod in pods if pod["metadata"]["name"] in names or gang_of(pod) in gangs]


def remains_of_gangs(pods):
    """A fault can stop the making or the deleting of a gang half way."""
    sizes = Counter(map(gang_of, pods))
    return [pod for pod in pods if gang_of(pod) and sizes[gang_of(pod)] < GANG_SIZE]


def violations(pods):
    counts = Counter(filter(None, map(node_of, pods)))
    loners = Counter(node_of(pod) for pod in pods if node_of(pod) and pod["metadata"]["labels"] == LONER)
    yield from (f"{name} is overcommitted" for name, count in counts.items() if count > PODS_PER_NODE)
    yield from (f"{name} breaks an anti-affinity" for name, count in loners.items() if count > 1)
    if counts["tainted"]:
        yield "a taint was ignored"
    if sum(bool(gang_of(pod) and node_of(pod)) for pod in pods) > MOST_GANGS * GANG_SIZE:
        yield "a queue passed its limit"
    if any(is_victim(pod) and pod["metadata"]["labels"] == STEADY for pod in pods):
        yield "a queue was taken below its guarantee"


class Churn:
    def __init__(self, plane, seed):
        self.broken = set()
        self.ended = 0
        self.gangs_placed, self.victims, self.held_by_the_limit = set(), set(), set()
        self._plane, self._random = plane, random.Random(seed)
        self._numbers = itertools.count()
        self._half_bound_since = {}
        self._nodes = deque(self._new_node() for _ in range(NODES))
        tainted = node("tainted", taints=[{"key": "dedicated", "effect": "NoSchedule"}])
        plane.create_all([*self._nodes, tainted, service("web", {"app": "web"})])

    def run(self, stop):
        while not stop.is_set():
            started = time.monotonic()
            with contextlib.suppress(Refused, urllib3.exceptions.HTTPError):  # The server is one of the victims.
                self._step()
            stop.wait(started + 1 - time.monotonic())

    def check_that_nothing_is_stuck(self):
        """A leaked reservation leaves a node short of full, and a forgotten pod stays pending though there is room."""
        plane = self._plane
        pods = plane.pods()
        gangs = list(dict.fromkeys(filter(None, map(gang_of, pods))))
        past_the_limit = [pod for pod in pods if gang_of(pod) in gangs[MOST_GANGS:]]
        for pod in with_their_gangs([*remains_of_gangs(pods), *past_the_limit, *filter(is_victim, pods)], pods):
            plane.delete(job(pod["metadata"]["name"]))
        names = {each["metadata"]["name"] for each in plane.nodes()} - {"tainted"}
        plane.create_all(self._new_pod(loner=False) for _ in range(len(names) * PODS_PER_NODE - len(plane.pods()) + 50))
        wait_for(lambda: pods_by_node(plane) >= Counter(dict.fromkeys(names, PODS_PER_NODE)), every=1)
        plane.create_all(self._new_node() for pod in plane.pods() if not node_of(pod))
        wait_for(lambda: all(map(node_of, plane.pods())), every=1)
        self.broken.update(violations(plane.pods()))

    def _step(self):
        plane, pods = self._plane, self._plane.pods()
        self.broken.update(violations(pods))
        self._watch_gangs(pods)
        present = {each["metadata"]["name"] for each in self._nodes}
        orphans = [pod for pod in pods if node_of(pod) and node_of(pod) not in present]
        # Only placed pods end, so one that Berth forgets is still there to be found.
        placed = [pod for pod in pods if node_of(pod) in present and gang_of(pod) not in self._half_bound_since]
        orphans += [*remains_of_gangs(pods), *filter(is_victim, pods)]
        self.victims.update(pod["metadata"]["name"] for pod in pods if is_victim(pod))
        for pod in pods:
            if any(condition.get("reason") == "QueueAtLimit" for condition in pod["status"].get("conditions", ())):
                self.held_by_the_limit.add(gang_of(pod))
        ending = with_their_gangs(orphans + self._random.sample(placed, min(len(placed), ENDING_EACH_SECOND)), pods)
        for pod in ending:
            plane.delete(job(pod["metadata"]["name"]))
            self.ended += 1
        wanted = POPULATION - len(pods) + len(ending)
        if wanted >= GANG_SIZE:
            wanted -= GANG_SIZE
            plane.create_all(self._new_gang())
        steady = sum(pod["metadata"]["labels"] == STEADY for pod in pods if pod not in ending)
        for _ in range(STEADY_PODS - steady):
            wanted -= 1
            plane.create(job(f"steady-{next(self._numbers)}", labels=STEADY))
        for _ in range(wanted):
            plane.create(self._new_pod(loner=self._random.random() < 0.05))
        if self._random.random() < 0.1:
            self._nodes.append(plane.create(self._new_node()))
            plane.delete(self._nodes.popleft())

    def _watch_gangs(self, pods):
        """A crash may leave a gang half bound, and then the next leader must finish it."""
        bound = Counter(gang_of(pod) for pod in pods if gang_of(pod) and node_of(pod))
        sizes, now = Counter(map(gang_of, pods)), time.monotonic()
        half_bound = (name for name, count in bound.items() if count < sizes[name] == GANG_SIZE)
        self._half_bound_since = {name: self._half_bound_since.get(name, now) for name in half_bound}
        late = (name for name, since in self._half_bound_since.items() if now > since + HALF_BOUND_SECONDS)
        self.broken.update(f"{name} stayed half bound" for name in late)
        self.gangs_placed.update(name for name, count in bound.items() if count == GANG_SIZE)

    def _new_gang(self):
        labels = {NAME: (name := f"gang-{next(self._numbers)}"), MINIMUM: str(GANG_SIZE)}
        return [job(f"{name}-{index}", labels=labels) for index in range(GANG_SIZE)]

    def _new_node(self):
        return node(f"node-{next(self._numbers)}", {ZONE: self._random.choice("abc")})

    def _new_pod(self, loner):
        name = f"job-{next(self._numbers)}"
        return job(name, labels=LONER, affinity=APART) if loner else job(name, labels={"app": "web"})
