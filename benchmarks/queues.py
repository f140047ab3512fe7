"""What 1,000 queues add to a burst of pods on 5,000 nodes: `uv run python -m benchmarks.queues [burst|engine]`.

Both policies get the same pods, spread over the namespaces of 980 teams in 20 departments. Each team has a weight and a
guarantee, and each department a limit.

`burst` is the whole of `berth up` on a real control plane, timed as in `benchmarks.race`. It fails if the queues cost a
tenth of the pods a second. `engine` gives the CPU time of the engine alone, which is about a third of a worker's.
"""

import argparse
import contextlib
import gc
import itertools
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.engine import Bench
from benchmarks.race import bind_times, cpu_seconds, start_berth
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


def lap(plane, number, document, count):
    """Pods a second, and Berth's CPU milliseconds for each."""
    plane.create_all(teams_pods(f"lap-{number}", count))
    started, log = time.time(), plane.folder / "audit.log"
    with start_berth(plane, document, f"berth-{number}") as berth:
        size = log.stat().st_size
        berth.wait_until(lambda: log.stat().st_size > size + 500_000, seconds=600)
        before = cpu_seconds(berth)
        while log.stat().st_size > size + 10_000:  # Reading the log would take a core from the burst.
            size = log.stat().st_size
            time.sleep(1)
        spent = cpu_seconds(berth) - before
    times = [at for at in bind_times(plane.calls()) if at > started]
    if len(times) != count:
        raise SystemExit(f"Berth bound {len(times)} of {count} pods")
    timed = count * 95 // 100
    return timed / (times[timed] - times[0]), 1000 * spent / count


def burst(options):
    """Earlier laps' pods stay, so the two policies take turns in going first."""
    documents, laps = {"without queues": read_policy("default"), "with 1,000": with_queues()}, {}
    with contextlib.ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        plane.create_all([*fleet(NODES), *(manifest("Namespace", f"team-{n}") for n in range(TEAMS))])
        turns = itertools.cycle([*documents, *reversed(documents)])
        for number, name in enumerate(itertools.islice(turns, 2 * options.laps)):
            rate, cpu = lap(plane, number, documents[name], options.pods)
            laps.setdefault(name, []).append(rate)
            print(f"{name:>14}: {rate:5.0f} pods a second, {cpu:.2f} CPU ms a pod", flush=True)
    without, queued = (statistics.median(laps[name]) for name in documents)
    print(f"The queues change the time of a burst by {without / queued - 1:+.0%}")
    return without / queued < 1.1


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
