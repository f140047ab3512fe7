"""Pod and node churn with random faults, on two workers and two web processes: `uv run python -m benchmarks.soak`.

It fails on a broken rule, a stuck pod, a wrong mirror, memory that grows or a database that does.
"""

import argparse
import contextlib
import random
import statistics
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.soak.churn import ENDING_EACH_SECOND, Churn, node_of
from benchmarks.soak.faults import Faults
from tests.production.deployment import Deployment
from tests.production.servers import Postgres, Valkey
from tests.support.control_plane import ControlPlane
from tests.support.processes import wait_for
from tests.support.proxy import FaultProxy

KEPT_DECISIONS = 2000
# Retention looks once a minute, and a fault may put it off. A pod has a few decisions.
MOST_DECISIONS = KEPT_DECISIONS + 3 * 60 * ENDING_EACH_SECOND * 3
MOST_GROWTH = 1.15  # From the second quarter of the run to the last. In the first, caches fill.
DATABASE_NOISE_MIB = 2  # Dead rows wait for autovacuum, which shows in a database of 15 MiB.
PAGES = ("/", "/pods/", "/nodes/", "/decisions/")


def deploy(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    plane, postgres, valkey = map(stack.enter_context, (ControlPlane(folder), Postgres(), Valkey(folder)))
    proxy = stack.enter_context(FaultProxy(plane))
    deployment = stack.enter_context(Deployment(folder, postgres, postgres.create_database(), valkey, plane.kubeconfig))
    deployment.env["BERTH_RETENTION_DECISIONS"] = str(KEPT_DECISIONS)
    deployment.run("migrate").check_returncode()
    return plane, proxy, deployment


def measure(deployment, processes):
    sizes = "SELECT pg_database_size(current_database()) / 2^20, count(*) FROM scheduler_core_decisionrecord"
    figures = dict(zip(("database MiB", "decisions"), deployment.query(sizes)[0], strict=True))
    return figures | {
        f"{name} MiB": psutil.Process(each.popen.pid).memory_info().rss / 2**20 for name, each in processes.items()
    }


def soak(stack, minutes, seed):
    plane, proxy, deployment = deploy(stack)
    churn, faults, webs = Churn(plane, seed), Faults(plane, proxy, deployment), [deployment.web(), deployment.web()]
    faults.wait_for_recovery()
    for web in webs:
        web.wait_until(lambda web=web: web.status("/readyz") == 200)
    cookie = webs[0].log_in()
    churning = stack.enter_context(ThreadPoolExecutor(1)).submit(churn.run, stop := threading.Event())
    stack.callback(stop.set)

    chance, deck, suffered, series = random.Random(seed), [], Counter(), defaultdict(list)
    started = time.monotonic()
    while time.monotonic() - started < minutes * 60 and not churning.done():
        deck = deck or chance.sample(list(faults.all), len(faults.all))  # Each comes once before any comes twice.
        suffered[name := deck.pop()] += 1
        print(f"{time.monotonic() - started:5.0f} s {churn.ended:6} pods: {name}", flush=True)
        with faults.all[name]():
            time.sleep(chance.uniform(2, 15))
        faults.wait_for_recovery()
        time.sleep(chance.uniform(3, 12))
        for web in webs:
            for page in PAGES:
                web.page(page, cookie)
        for figure, value in measure(
            deployment, {"worker": faults.veteran, "web 1": webs[0], "web 2": webs[1]}
        ).items():
            series[figure].append(value)
    stop.set()
    churning.result()

    churn.check_that_nothing_is_stuck()
    listed = {(pod["metadata"]["uid"], node_of(pod)) for pod in plane.pods()}

    def differences():
        return listed ^ set(deployment.query("SELECT uid, node FROM scheduler_core_podrecord"))

    with contextlib.suppress(AssertionError):
        wait_for(lambda: not differences(), every=1)
    assert not differences(), f"The mirror is wrong about {differences()}"
    return churn, suffered, series


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        churn, suffered, series = soak(stack, options.minutes, options.seed)

    print(
        f"{churn.ended:,} pods placed and ended through {suffered.total()} faults. None stuck, and the mirror is right."
    )
    problems = sorted(churn.broken) + ([] if churn.ended else ["no pod was placed"])
    print(f"{len(churn.gangs_placed):,} gangs were placed whole.")
    problems += [] if churn.gangs_placed else ["no gang was placed"]
    print(f"{len(churn.held_by_the_limit):,} waited at a limit, and {len(churn.victims):,} pods were evicted.")
    problems += [] if churn.victims else ["no lent room was taken back"]
    for figure, values in series.items():
        quarter = max(len(values) // 4, 1)
        early, late = statistics.median(values[-3 * quarter :][:quarter]), statistics.median(values[-quarter:])
        print(f"{figure:>14}: second quarter {early:7.0f}, last quarter {late:7.0f}, most {max(values):7.0f}")
        noise = DATABASE_NOISE_MIB if figure == "database MiB" else 0
        if figure.endswith("MiB") and late > early * MOST_GROWTH + noise:
            problems.append(f"{figure} grew")
    if max(series["decisions"]) > MOST_DECISIONS:
        problems.append("retention did not keep up")
    raise SystemExit("; ".join(problems) or 0)


if __name__ == "__main__":
    main()
