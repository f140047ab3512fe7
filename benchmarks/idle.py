"""What refused pods and heartbeats cost the whole of `berth up`: `uv run python -m benchmarks.idle`.

No two of the refused pods are alike. In five minutes each comes due for a routine retry, and each node sends one
status, which is how often a kubelet with nothing new to say writes one. Its ten-second heartbeat is a Lease, which
Berth ignores. The run is too short to hold the retry that each pod gets every 25 minutes in any case.
"""

import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.race import cpu_seconds, start_berth, wait_until_quiet
from benchmarks.workloads import SMALL, fleet
from tests.builders import pod
from tests.support.control_plane import ControlPlane

NODES, REFUSED = 5000, 10_000
SECONDS = 300
NEW_PODS = 20


def one_round(plane, nodes, sent):
    """Every node reports once, and now and then a pod comes that fits."""
    began = time.monotonic()
    for index, node in enumerate(nodes):
        time.sleep(max(began + SECONDS * index / len(nodes) - time.monotonic(), 0))
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"{datetime.now(UTC):%FT%TZ}"}
        plane.patch(node, {"status": {"conditions": [ready]}}, "status")
        if index % (len(nodes) // NEW_PODS) == 0:
            sent[name := f"new-{len(sent)}"] = time.time()
            plane.create(pod(name, requests=SMALL))


def measure(plane, berth, nodes):
    wait_until_quiet(plane)
    sent, began, before = {}, time.monotonic(), cpu_seconds(berth)
    one_round(plane, nodes, sent)
    share = (cpu_seconds(berth) - before) / (time.monotonic() - began)
    bound = {call.name: call.at for call in plane.calls("create", "pods/binding")}
    waits = [1000 * (bound[name] - at) for name, at in sent.items()]
    return f"{share:.1%} of a core; a new pod waits {statistics.median(waits):.0f} ms, and {max(waits):.0f} at most"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        plane.create_all(nodes := fleet(NODES))
        plane.create_all(pod(f"p{index}", requests={"cpu": f"{5000 + index}m"}) for index in range(REFUSED))
        with start_berth(plane) as berth:
            berth.wait_until_ready()
            print(f"{REFUSED:,} refused pods:", measure(plane, berth, nodes))
