"""Placing pods through a deployment, and reading what it has recorded of them."""

from tests.builders import pod
from tests.support.processes import wait_for

BOUND = "SELECT name, node FROM scheduler_core_decisionrecord WHERE outcome = 'bound'"
MIRROR = "SELECT name, node FROM scheduler_core_podrecord"


def placements(plane):
    return sorted((each["metadata"]["name"], each["spec"].get("nodeName", "")) for each in plane.pods())


def place(plane, prefix, count):
    plane.create_all(pod(f"{prefix}-{number}", {"app": "web"}, requests={"cpu": "10m"}) for number in range(count))
    wait_for(lambda: all(on for _, on in placements(plane)))


def leader(deployment, *arguments):
    worker = deployment.worker(*arguments)
    worker.wait_until(lambda: worker.status("/readyz") == 200 and worker.metric("leader_election_master_status"))
    return worker
