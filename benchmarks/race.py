"""Berth beside kube-scheduler, each in turn on a new, real control plane: `uv run python -m benchmarks.race`.

The pods exist before the scheduler starts, and neither scheduler is throttled. The rate is taken from the API server's
audit log, from the first bind or eviction to 95% of the binds. Berth is the whole of `berth up`.
With no arguments it runs every workload at full size, which takes up to half an hour.
"""

import argparse
import contextlib
import functools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil
from rich.console import Console
from rich.table import Table

from benchmarks.chart import chart
from benchmarks.workloads import WORKLOADS, residents
from tests.builders import policy
from tests.commands import query
from tests.support.berth import Berth
from tests.support.control_plane import ControlPlane
from tests.support.processes import Process
from tests.support.programs import program

UNTHROTTLED = {"qps": 10_000, "burst": 10_000}
QUIET_SECONDS = 5
RESIDENTS_PER_NODE = 100  # More would leave no room for the race.
SIZES = {  # The default, the least, and the help.
    "nodes": (5000, 10, "nodes in the cluster"),
    "pods": (5000, 10, "pods to schedule"),
    "residents": (0, 0, "pods that already run"),
    "runs": (1, 1, "laps of each scheduler, whose medians count"),
}

console = Console()


class Lap(NamedTuple):
    bound: int
    pods_a_second: float
    cpu_ms_a_pod: float
    megabytes: float
    first_bind_seconds: float
    requests: Counter


@functools.cache
def empty_database():
    with tempfile.TemporaryDirectory() as folder:
        migrate = "import django; from berth.processes.startup import migrate; django.setup(); migrate()"
        env = os.environ | {"BERTH_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "dashboard.settings"}
        subprocess.run([sys.executable, "-c", migrate], env=env, check=True)
        return Path(folder, "berth.sqlite3").read_bytes()


def start_berth(plane, document=None, name="berth"):
    """With a database, since on a new data folder Berth would bind first and store its decisions afterwards."""
    (data := plane.folder / name / "data").mkdir(parents=True)
    (data / "berth.sqlite3").write_bytes(empty_database())
    document = (document or policy()) | {"clientConnection": UNTHROTTLED}
    return Berth(data.parent, f"--kubeconfig={plane.kubeconfig}", policy=document)


def start_kube_scheduler(plane):
    connection = UNTHROTTLED | {"kubeconfig": str(plane.kubeconfig)}
    config = plane.folder / "kube-scheduler.json"
    config.write_text(json.dumps(policy(clientConnection=connection, leaderElection={"leaderElect": False})))
    return Process([program("kube-scheduler"), f"--config={config}", "--secure-port=0"], plane.folder / "scheduler.log")


def start_bare_loop(plane):
    return Process([sys.executable, "-m", "benchmarks.bare", plane.kubeconfig], plane.folder / "bare.log")


CONTENDERS = {"kube-scheduler": start_kube_scheduler, "Berth": start_berth}


def family(process):
    parent = psutil.Process(process.popen.pid)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds(process):
    return sum(sum(member.cpu_times()[:2]) for member in family(process))


def megabytes(process):
    return sum(member.memory_full_info().pss for member in family(process)) >> 20


def wait_until_quiet(plane, meanwhile=lambda: None):
    """By the size of the audit log, since reading it would take a core from the race. A Lease adds little."""
    log, size = plane.folder / "audit.log", float("-inf")
    while log.stat().st_size - size > 10_000:
        size = log.stat().st_size
        time.sleep(QUIET_SECONDS)
        meanwhile()


def check_stored(berth, bound):
    [(stored,)] = query(berth, "SELECT count(*) FROM scheduler_core_decisionrecord WHERE outcome = 'bound'")
    if stored != bound:
        raise SystemExit(f"Berth bound {bound} pods, and stored the decisions of {stored}")


def places_or_evicts(call):
    return (call.verb, call.resource) in (("create", "pods/binding"), ("delete", "pods"))


def bind_times(calls):
    return sorted(call.at for call in calls if call.resource == "pods/binding" and call.status == 201)


def lap(start, cluster, pods, progress):
    with contextlib.ExitStack() as stack:
        progress("starting a control plane")
        plane = stack.enter_context(ControlPlane(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        progress(f"creating {len(cluster) + len(pods):,} objects")
        plane.create_all(cluster)
        plane.create_all(pods)
        empty_database()
        progress("scheduling")
        started, scheduler = time.time(), stack.enter_context(start(plane))
        scheduler.wait_until(lambda: any(map(places_or_evicts, plane.calls())), seconds=600)
        before, memory = cpu_seconds(scheduler), [megabytes(scheduler)]
        wait_until_quiet(plane, lambda: memory.append(megabytes(scheduler)))
        spent = cpu_seconds(scheduler) - before
        calls = plane.calls()
        times = bind_times(calls)
        if isinstance(scheduler, Berth):
            check_stored(scheduler, len(times))
    first, timed = min(call.at for call in calls if places_or_evicts(call)), len(times) * 95 // 100
    requests = Counter(f"{call.verb} {call.resource}" for call in calls if call.at >= first)
    rate = timed / (times[timed] - first)
    return Lap(len(times), rate, 1000 * spent / len(times), max(memory), first - started, requests)


def medians(laps):
    return Lap(*map(statistics.median, zip(*(each[:-1] for each in laps), strict=True)), laps[-1].requests)


def described(done):
    requests = ", ".join(f"{count:,} {request}" for request, count in done.requests.most_common(5))
    return f"{done.bound:,} pods at {done.pods_a_second:,.0f} a second ({requests})"


def race(workload, options):
    cluster, pods = WORKLOADS[workload](options.nodes, options.pods)
    cluster += residents(options.residents, options.nodes)
    laps = {name: [] for name in CONTENDERS}
    with console.status("") as status:
        for name in list(CONTENDERS) * options.runs:
            done = lap(
                CONTENDERS[name], cluster, pods, lambda step, name=name: status.update(f"{workload}, {name}: {step}")
            )
            console.print(f"{workload}, {name}: {described(done)}")
            laps[name].append(done)
    theirs, ours = map(medians, laps.values())
    if ours.bound != theirs.bound:
        raise SystemExit(f"{workload}: Berth bound {ours.bound} pods, and kube-scheduler {theirs.bound}")
    return theirs, ours


def cells(theirs, ours):
    return (
        f"{theirs.pods_a_second:.0f} / {ours.pods_a_second:.0f}",
        f"{ours.pods_a_second / theirs.pods_a_second:.2f}×",
        f"{theirs.cpu_ms_a_pod:.2f} / {ours.cpu_ms_a_pod:.2f}",
        f"{theirs.megabytes:.0f} / {ours.megabytes:.0f}",
        f"{theirs.first_bind_seconds:.1f} / {ours.first_bind_seconds:.1f}",
    )


def read_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    for name, (default, _, words) in SIZES.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"{words} (default: {default})")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the rates, as SVG")
    parser.add_argument(
        "--bare", action="store_true", help="on replicas and preemption, also a loop that decides nothing"
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    for name, (_, least, _) in SIZES.items():
        if getattr(options, name) < least:
            parser.error(f"--{name} must be at least {least}")
    if options.residents > RESIDENTS_PER_NODE * options.nodes:
        parser.error(f"--residents may be at most {RESIDENTS_PER_NODE} for each node")
    if options.chart and (options.chart.is_dir() or not options.chart.parent.is_dir()):
        parser.error(f"--chart: {options.chart} is not a file in a folder that exists")
    return options


def main(options):
    columns = "Workload", "Pods a second", "Ratio", "CPU ms a pod", "MiB", "First bind, s"
    table = Table(*columns, title="kube-scheduler / Berth, medians")
    results = {workload: race(workload, options) for workload in options.workloads}
    for workload, laps in results.items():
        table.add_row(workload, *cells(*laps))
    console.print(table)
    if options.chart:
        rates = {workload: [each.pods_a_second for each in laps] for workload, laps in results.items()}
        options.chart.write_text(chart(rates, options.nodes), encoding="utf-8")
    for workload in ("replicas", "preemption"):
        if options.bare and workload in options.workloads:
            bare = lap(start_bare_loop, *WORKLOADS[workload](options.nodes, options.pods), lambda step: None)
            console.print(f"{workload}, a loop that decides nothing: {described(bare)}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    try:
        main(read_options())
    except KeyboardInterrupt:
        sys.exit(130)
