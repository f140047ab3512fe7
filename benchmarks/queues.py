"""What 1,000 queues add to a burst of pods on 5,000 nodes: `uv run python -m benchmarks.queues [burst|engine]`.

Both policies get the same pods, spread over the namespaces of 980 teams in 20 departments. Each team has a weight and a
guarantee, and each department a limit.

`burst` is the whole of `berth up` on a real control plane, timed as in `benchmarks.race`. A shared machine's speed
drifts between laps by more than the queues cost. The API server and etcd do the same work in every lap, so each lap's
time is also divided by their CPU time. It fails if the queues add a tenth to that.

`engine` gives the CPU time of the engine alone, which is about half of a worker's.
"""

import argparse
import contextlib
import gc
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.engine import Bench
from benchmarks.race import bind_times, start_berth, wait_until_quiet
from benchmarks.workloads import fleet
from scheduler_core.policy.loading import parse_policy, read_policy
from scheduler_core.worker.garbage import tune_garbage_collector
from tests.builders import decode, manifest, pod
from tests.gang_builders import default_policy_with
from tests.support.control_plane import ControlPlane

NODES, TEAMS, DEPARTMENTS = 5000, 980, 20
STEPS_IN_A_TURN = 250  # About as many as a worker takes between two reports.


def with_queues():
    departments = [{"name": f"department-{n}", "limit": {"cpu": "50000"}} for n in range(DEPARTMENTS)]
    teams = [
        {"name": f"team-{n}", "parent": f"department-{n % DEPARTMENTS}", "namespaces": [f"team-{n}"]}
        | {"weight": 1 + n % 3, "guarantee": {"cpu": "1"}}
        for n in range(TEAMS)
    ]
    return default_policy_with(departments + teams)


def teams_pods(prefix, count):
    requests = {"cpu": "500m", "memory": "1Gi"}
    return [pod(f"{prefix}-{n}", requests=requests, meta={"namespace": f"team-{n % TEAMS}"}) for n in range(count)]


class Lap(NamedTuple):
    seconds: float
    servers_cpu_seconds: float


def lap(plane, number, document, count):
    """From the first bind to 95% of the binds."""
    plane.create_all(teams_pods(f"lap-{number}", count))
    started, log, samples = time.time(), plane.folder / "audit.log", []
    servers = [psutil.Process(server.popen.pid) for server in plane.servers]
    # Counting the log's new lines is cheap, where decoding them would take a core from the burst.
    with log.open("rb") as lines, start_berth(plane, document, f"berth-{number}") as berth:
        lines.seek(0, os.SEEK_END)
        binds = []

        def has_bound_all():
            binds.extend(line for line in lines if b'"binding"' in line)
            samples.append((time.time(), sum(sum(server.cpu_times()[:2]) for server in servers)))
            return len(binds) >= count * 99 // 100

        berth.wait_until(has_bound_all, seconds=600)
        wait_until_quiet(plane)
    times = [at for at in bind_times(plane.calls()) if at > started]
    if len(times) != count:
        raise SystemExit(f"Berth bound {len(times)} of {count} pods")
    first, last = times[0], times[count * 95 // 100]
    before, after = np.interp([first, last], *zip(*samples, strict=True))
    return Lap(last - first, after - before)


def burst(options):
    """Earlier laps' pods stay, so the two policies take turns in going first."""
    documents, laps = {"without queues": read_policy("default"), "with 1,000": with_queues()}, {}
    with contextlib.ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        plane.create_all([*fleet(NODES), *(manifest("Namespace", f"team-{n}") for n in range(TEAMS))])
        turns = itertools.cycle([*documents, *reversed(documents)])
        for number, name in enumerate(itertools.islice(turns, 2 * options.laps)):
            laps.setdefault(name, []).append(done := lap(plane, number, documents[name], options.pods))
            print(
                f"{name:>14}: {done.seconds:5.2f} s, {done.servers_cpu_seconds:5.2f} CPU s of the servers", flush=True
            )

    def change(measure):
        without, queued = (statistics.median(map(measure, laps[name])) for name in documents)
        return queued / without - 1

    by_clock, steadied = change(lambda lap: lap.seconds), change(lambda lap: lap.seconds / lap.servers_cpu_seconds)
    print(
        f"The queues change a burst's time by {by_clock:+.0%}, or {steadied:+.0%} for the machine's speed in each lap"
    )
    return steadied < 0.1


def turns_of_a_burst(bench, pods):
    """Each pod's arrival, its cycle, its reports and its bind's return through the watch."""
    scheduler, is_busy = bench.scheduler, True
    for each in pods:
        scheduler.apply(each)
    while is_busy:
        yield
        is_busy = all(scheduler.step() for _ in range(STEPS_IN_A_TURN))
        bench.api.answer()
        for uid, node in list(scheduler.cluster.reserved.items()):
            scheduler.apply(scheduler.cluster.pods[uid].placed_on(node))
        scheduler.report()


def engine(options):
    """The two engines take short turns, so that a busy machine slows both alike."""
    tune_garbage_collector()
    benches, seconds = [Bench(fleet(NODES), "default") for _ in range(2)], [0.0, 0.0]
    benches[1].scheduler.set_policy(parse_policy(with_queues()), None)
    for number in range(options.laps):
        manifests = teams_pods(f"lap-{number}", options.pods)
        running = {index: turns_of_a_burst(bench, list(map(decode, manifests))) for index, bench in enumerate(benches)}
        gc.collect()
        while running:
            for index, turns in list(running.items()):
                start = time.process_time()
                if next(turns, "done"):
                    del running[index]
                seconds[index] += time.process_time() - start
    without, queued = (each / options.laps / options.pods * 1e6 for each in seconds)
    print(
        f"The engine: {without:.0f} µs a pod without queues, {queued:.0f} µs with 1,000 ({queued / without - 1:+.0%})"
    )
    return True


if __name__ == "__main__":
    parts = {part.__name__: part for part in (burst, engine)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--pods", type=int, default=5000)
    parser.add_argument("--laps", type=int, default=4, help="of each policy")
    arguments = parser.parse_args()
    held = [parts[name](arguments) for name in ([arguments.part] if arguments.part else parts)]
    raise SystemExit(not all(held))
