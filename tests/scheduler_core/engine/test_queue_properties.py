"""What queues promise, over random arrivals, ends, crashes and changes of policy."""

import random
from collections import Counter, defaultdict
from fnmatch import fnmatchcase

import pytest

from scheduler_core.plugins.queues.tree import QueueSpec, QueueTree
from scheduler_core.policy.loading import parse_policy
from tests.gang_builders import NAME
from tests.rig import Rig
from tests.scheduler_core.engine.test_queues import GPU, gang, gpus, jobs, nodes, tree

TEAMS = ("a", "b", "c", "d")
HOLDS = {"lab": ("a", "b"), **{team: (team,) for team in TEAMS}}


def random_queues(rng):
    queues = {team: {"weight": rng.choice((1, 2, 5))} for team in TEAMS} | {"lab": {}}
    for team in TEAMS:
        if rng.random() < 0.7:
            queues[team]["guarantee"] = gpus(rng.randint(1, 10))
        if rng.random() < 0.4:
            queues[team]["limit"] = gpus(rng.randint(10, 20))
    for team in HOLDS["lab"]:
        queues[team]["parent"] = "lab"
    promised = sum(int(queues[team].get("guarantee", gpus(0))[GPU]) for team in HOLDS["lab"])
    for field in ("guarantee", "limit"):
        if rng.random() < 0.5:
            queues["lab"][field] = gpus(promised := promised + rng.randint(0, 4))
    return queues


class Run:
    """Checks each bind and each eviction when it is sent, against counts of its own."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.queues, self.made, self.leaving, self.preemptors = random_queues(self.rng), 0, {}, set()
        self.evictions, self.reserve_after = 0, (300, 3)[seed % 2]
        self.start(nodes(4))

    def policy(self):
        document = tree(**self.queues)
        reserving = {"name": "GangScheduling", "args": {"reserveAfterSec": self.reserve_after}}
        document["profiles"][0]["pluginConfig"].append(reserving)
        return document

    def start(self, manifests):
        self.rig = rig = Rig(policy=self.policy())
        bind, evict = rig.api.bind, rig.api.evict
        rig.api.bind = lambda pod, *rest: (self.check_bind(pod), bind(pod, *rest))
        rig.api.evict = lambda victim, by, *rest: (self.check_eviction(victim, by), evict(victim, by, *rest))
        self.faults = getattr(self, "faults", [])  # The engine would catch a failed assertion.
        rig.put(*manifests)

    def use(self, queue, without=()):
        placed = (pod for pod, _ in self.rig.cluster.placed.by_uid.values() if pod.name not in without)
        return sum(pod.requests[GPU] for pod in placed if pod.namespace in HOLDS[queue])

    def bounds(self, field, team):
        return {q: int(spec[field][GPU]) for q, spec in self.queues.items() if field in spec and team in HOLDS[q]}

    def check_bind(self, pod):
        for queue, limit in self.bounds("limit", pod.namespace).items():
            if self.use(queue) > limit:
                self.faults.append(f"{pod.name} takes {queue} past its limit")

    def check_eviction(self, victim, preemptor):
        self.leaving[victim.name] = victim
        self.preemptors.add(preemptor.name)
        self.evictions += 1
        for queue, guarantee in self.bounds("guarantee", victim.namespace).items():
            if preemptor.namespace not in HOLDS[queue] and self.use(queue, self.leaving) < guarantee:
                self.faults.append(f"{victim.name} takes {queue} below its guarantee")

    def pods(self):
        return {name: each for (kind, name), each in self.rig.manifests.items() if kind == "Pod"}

    def submit(self, team, count, size, priority, is_gang):
        self.rig.put(*(gang if is_gang else jobs)(team, count, size, self.made, priority=priority))
        self.made += count

    def replace_victims(self):
        """As their controllers would."""
        while self.leaving:
            name = self.rng.choice(sorted(self.leaving))
            old = self.pods()[name]
            self.rig.delete(name)
            victim = self.leaving.pop(name)
            size, labels = victim.requests[GPU], old["metadata"]["labels"]
            self.rig.put(*jobs(victim.namespace, 1, size, self.made, labels, priority=victim.priority))
            self.made += 1
        self.rig.wait(11)

    def step(self):
        rng, rig = self.rng, self.rig
        placed = sorted(name for name, each in self.pods().items() if each["spec"].get("nodeName"))
        match rng.choices(("pods", "gang", "end", "victims", "crash", "policy"), (8, 2, 4, 4, 1, 1))[0]:
            case ("pods" | "gang") as kind:
                size, priority = rng.choice((1, 1, 2, 4, 8)), rng.choice((0, 0, 10, 100))
                self.submit(rng.choice(TEAMS), rng.randint(2, 4), size, priority, kind == "gang")
            case "end" if alone := [
                n for n in placed if n not in self.leaving and not self.pods()[n]["metadata"]["labels"]
            ]:
                rig.delete(rng.choice(alone))
            case "victims":
                self.replace_victims()
            case "crash":
                self.replace_victims()
                self.start(list(rig.manifests.values()))
            case "policy":
                self.queues = random_queues(rng)
                rig.scheduler.set_policy(parse_policy(self.policy()), 2)
                rig.run()
        self.rig.wait(rng.choice((0, 2)))

    def settle(self):
        for _ in range(15):
            before = self.evictions
            self.replace_victims()
            self.rig.wait(61)
            if self.evictions == before and not self.leaving:
                return
        pytest.fail("the cluster goes on evicting")


@pytest.mark.parametrize("seed", range(12))
def test_limits_and_guarantees_hold_and_evictions_end(seed):
    run = Run(seed)
    for _ in range(40):
        run.step()
    run.settle()
    assert not run.faults
    assert not [decision.message for decision in run.rig.decisions if decision.outcome == "error"]
    gangs = defaultdict(set)
    for name, each in run.pods().items():
        if labels := each["metadata"]["labels"]:
            gangs[labels[NAME]].add(bool(run.rig.node_of(name)))
    assert all(len(states) == 1 for states in gangs.values()), "a gang is partly bound"
    reported = Counter({queue.name: queue.use.get(GPU, 0) for queue in run.rig.report.queues})
    assert reported == Counter({queue: run.use(queue) for queue in HOLDS})


@pytest.mark.parametrize("seed", range(12))
def test_nothing_is_evicted_for_a_unit_that_then_does_not_fit(seed):
    run = Run(seed)
    rng = run.rng
    for _ in range(8):
        run.submit(rng.choice(TEAMS), 4, rng.choice((1, 2)), rng.choice((0, 10)), rng.random() < 0.2)
    for _ in range(6):
        run.settle()
        run.preemptors.clear()
        is_gang = rng.random() < 0.5
        run.submit(rng.choice(TEAMS), 2 if is_gang else 1, rng.choice((1, 2, 4)), rng.choice((0, 100)), is_gang)
        preemptors = set(run.preemptors)
        while run.leaving:  # Later victims too: a unit waits for those of another that is nominated to its node.
            run.rig.delete(name := rng.choice(sorted(run.leaving)))
            del run.leaving[name]
        run.rig.wait(11)
        assert all(map(run.rig.node_of, preemptors))
    assert not run.faults


@pytest.mark.parametrize("seed", range(5))
def test_a_namespace_goes_to_the_first_queue_that_names_or_matches_it(seed):
    rng = random.Random(seed)

    def word(letters):
        return "".join(rng.choices(letters, k=rng.randint(2, 4)))

    specs = [QueueSpec(name=f"q{index}", namespaces=(word("aabb*?"), word("ab"))) for index in range(6)]
    for namespace in (word("ab") for _ in range(50)):
        takers = [spec.name for spec in specs if any(fnmatchcase(namespace, each) for each in spec.namespaces)]
        assert QueueTree(tuple(specs)).matching(namespace)[0].name == [*takers, "default"][0]
