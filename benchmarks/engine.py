"""The engine alone, with no API server or database: `uv run python -m benchmarks.engine [cycles|scale|devices|idle]`.

Times are CPU times, with the garbage collector set as in a worker.
"""

import argparse
import gc
import time

import psutil

from benchmarks.workloads import WITH_ROOM, WORKLOADS, fleet, residents
from scheduler_core.engine.ports import Reply, Result
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.policy.loading import load_policy
from scheduler_core.worker.garbage import tune_garbage_collector
from tests.builders import decode, pod


class Acceptor:
    """An API that agrees to every write when it is asked to."""

    can_bind = True

    def __init__(self):
        self.open = []

    def can_bind_in(self, namespace):
        return True

    def bind(self, pod, node, done):
        self.open.append(done)

    def write_status(self, pod, update, urgent, done, wanted):
        self.open.append(done)

    def evict(self, victim, preemptor, done, wanted):
        self.open.append(done)

    def update(self, writes, done):
        self.open.append(done)

    def emit(self, event):
        pass

    def answer(self):
        while self.open:
            self.open.pop()(Reply(Result.DONE))


class Bench:
    def __init__(self, manifests, policy):
        self.api, self.skipped = Acceptor(), 0
        self.scheduler = Scheduler(load_policy(policy), self.api, lambda: time.time() + self.skipped)
        self.apply(manifests)
        self.scheduler.lead()
        self.drain()

    def apply(self, manifests):
        for manifest in manifests:
            self.scheduler.apply(decode(manifest))

    def drain(self):
        cycles = 0
        while self.scheduler.step():
            cycles += 1
            if cycles % 100 == 0:
                self.api.answer()
                self.scheduler.report()
        self.api.answer()
        while not self.scheduler.report().caught_up:
            pass
        return cycles

    def microseconds_a_cycle(self, pods):
        self.apply(pods)
        start = time.process_time()
        cycles = self.drain()
        return (time.process_time() - start) / cycles * 1e6


def cycle_time(workload, nodes, running=0, policy="stock"):
    cluster, pods = WORKLOADS[workload](nodes, 3000)
    bench = Bench(cluster, policy)
    bench.apply(residents(running, nodes))
    bench.drain()
    return bench.microseconds_a_cycle(pods), psutil.Process().memory_info().rss >> 20


def cycles():
    print("µs a pod on 5,000 nodes, with its evidence and report   stock  default")
    for name in (make.__name__ for make in WITH_ROOM):
        print(f"{name:54}", *(f"{cycle_time(name, 5000, policy=policy)[0]:7.0f}" for policy in ("stock", "default")))


def scale():
    for name in ("replicas", "services"):
        for nodes, running in ((500, 0), (5000, 0), (5000, 150_000)):
            microseconds, megabytes = cycle_time(name, nodes, running)
            print(f"{name:9}{nodes:5} nodes {running:7} running pods: {microseconds:4.0f} µs a pod, {megabytes} MiB")
            gc.collect()


def devices():
    """The first pod judges every device, and each later one only the node that the bind before it has changed."""
    for nodes in (500, 5000, 50_000):
        cluster, pods = WORKLOADS["devices"](nodes, 5000)
        bench = Bench(cluster, "default")
        before, start = psutil.Process().memory_info().rss, time.process_time()
        bench.apply(pods[:1])
        bench.drain()
        first, grown = time.process_time() - start, (psutil.Process().memory_info().rss - before) / 2**20
        later = bench.microseconds_a_cycle(pods[1:])
        print(f"{nodes // 5 * 8:6} devices: first pod {first:5.2f} s and {grown:3.0f} MiB, then {later:4.0f} µs a pod")


def idle():
    """Ten minutes, in virtual time, of 10,000 refused pods and a status from each node every ten seconds."""
    nodes, seconds = fleet(5000), 600
    bench = Bench([*nodes, *(pod(f"p{n}", requests={"cpu": f"{5000 + n}m"}) for n in range(10_000))], "default")
    start, retries = time.process_time(), 0
    for second in range(seconds):
        bench.skipped += 1
        bench.apply(nodes[second % 10 :: 10])
        retries += bench.drain()
    print(f"{(time.process_time() - start) / seconds:.1%} of a core, with {retries} routine retries")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cycles, scale, devices, idle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    tune_garbage_collector()
    for name in [chosen] if chosen else parts:
        parts[name]()
