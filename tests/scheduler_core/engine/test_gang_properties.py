"""Random arrivals, ends, crashes and policy changes, held against plain arithmetic on GPUs."""

import random
from collections import Counter

import pytest

from scheduler_core.policy.loading import parse_policy
from tests.builders import enabling, policy
from tests.gang_builders import RACK, REQUIRED_TOPOLOGY, gang, gpu_nodes, gpu_pod
from tests.rig import Rig

NODES, PER_RACK = 6, 3
POLICIES = [policy(enabling(GangScheduling={"reserveAfterSec": seconds})) for seconds in (5, 10_000)]


class Job:
    """A gang, or with a minimum of 0 a single pod."""

    def __init__(self, name, chance):
        self.name, self.priority, self.gpus = name, chance.choice((0, 0, 1, 2)), chance.choice((1, 2, 4, 8))
        size = chance.choice((1, 1, 2, 3, 4, 20 // self.gpus, 40 // self.gpus))
        self.minimum = 0 if size == 1 else max(size - chance.choice((0, 0, 1)), 2)
        self.racked = bool(self.minimum) and chance.random() < 0.25
        fields = {"priority": self.priority, "annotations": {REQUIRED_TOPOLOGY: RACK} if self.racked else {}}
        single = [gpu_pod(f"{name}-0", self.gpus, **fields)]
        self.pods = gang(name, size, self.gpus, self.minimum, **fields) if self.minimum else single
        self.disturbed = False  # By a crash, or by the end of one member.


class Story:
    def __init__(self, seed):
        self.chance, self.jobs, self.policy = random.Random(seed), {}, POLICIES[seed % 2]
        self.rig = Rig(*gpu_nodes(NODES, PER_RACK), policy=self.policy)

    def pods_of(self, job):
        return [name for kind, name in self.rig.manifests if kind == "Pod" and name.startswith(f"{job.name}-")]

    def rows_of(self, job):
        return [int(node[5:]) for node in map(self.rig.node_of, self.pods_of(job)) if node]

    def arrive(self):
        name = f"j{len(self.jobs)}"
        job = self.jobs[name] = Job(name, self.chance)
        for each in job.pods:
            self.chance.choice((self.rig.put, self.rig.apply))(each)

    def end(self):
        if jobs := [job for job in self.jobs.values() if self.pods_of(job)]:
            job = self.chance.choice(jobs)
            names = self.pods_of(job)
            job.disturbed = True
            for name in names if self.chance.random() < 0.8 else [self.chance.choice(names)]:
                self.rig.delete(name)

    def crash_during_an_arrival(self):
        self.rig.slow = {"bind", "evict"}
        self.arrive()
        self.rig.run()
        binds = [call.name for call in self.rig.api.open if call.verb == "bind"]
        for name in binds[: len(binds) // 2]:
            self.rig.answer("bind")
            self.jobs[name.partition("-")[0]].disturbed = True
        self.rig = Rig(*self.rig.manifests.values(), policy=self.policy)

    def change_policy(self):
        self.policy = self.chance.choice(POLICIES)
        self.rig.scheduler.set_policy(parse_policy(self.policy), 2)

    def settle(self):
        """Returns the jobs for which pods were evicted."""
        rig, preemptors = self.rig, set()
        for _ in range(20):
            rig.wait(12)
            evictions = [(victim, by) for victim, by in rig.called("evict") if ("Pod", victim) in rig.manifests]
            if not evictions:
                return preemptors
            for victim, by in evictions:
                preemptors.add(self.jobs[by.partition("-")[0]])
                rig.delete(victim)
        raise AssertionError("the cluster never stops evicting")

    def free_gpus(self):
        free = Counter(dict.fromkeys(range(NODES), 8))
        for job in self.jobs.values():
            for row in self.rows_of(job):
                free[row] -= job.gpus
        return free

    def could_be_finished(self, job):
        rows, free = self.rows_of(job), self.free_gpus()
        for uid, node in self.rig.cluster.nominated.items():
            other = self.jobs[uid.removeprefix("default/").partition("-")[0]]
            # Only the room that is kept for another half-bound gang counts against a half-bound one.
            if other is not job and other.priority >= job.priority and (self.rows_of(other) or not rows):
                free[int(node[5:])] -= other.gpus
        slots = Counter()
        for row, gpus in free.items():
            slots[row // PER_RACK if job.racked else 0] += max(gpus, 0) // job.gpus
        room = slots[rows[0] // PER_RACK] if rows and job.racked else max(slots.values())
        return len(rows) + min(room, len(self.pods_of(job)) - len(rows)) >= job.minimum


@pytest.mark.parametrize("seed", range(15, 30))
def test_gangs_are_whole_and_evictions_are_worth_it(seed):
    story = Story(seed)
    events = [*[story.arrive] * 4, *[story.end] * 3, story.crash_during_an_arrival, story.change_policy]
    for _ in range(20):
        before = {job: len(story.rows_of(job)) for job in story.jobs.values()}
        story.chance.choice(events)()
        preemptors = story.settle()
        started = [job for job in story.jobs.values() if len(story.rows_of(job)) > before.get(job, 0)]
        for job in preemptors:
            assert job in started or any(other.priority > job.priority for other in started), job.name
        assert min(story.free_gpus().values()) >= 0
        assert not story.rig.cluster.reserved
        for job in story.jobs.values():
            rows = story.rows_of(job)
            assert not job.racked or len({row // PER_RACK for row in rows}) <= 1, job.name
            if len(rows) < job.minimum:
                assert not story.could_be_finished(job), job.name
                assert job.disturbed or not rows, job.name
