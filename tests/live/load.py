"""More pods than fit, arriving while a test breaks things. Any lost or leaked reservation shows in the final count."""

import contextlib
import threading
import time
from collections import Counter

import urllib3

from tests.builders import node, pod
from tests.commands import query
from tests.support.api_client import Refused
from tests.support.processes import wait_for

NODES, PODS_PER_NODE, SURPLUS = 20, 8, 20
ROOM = NODES * PODS_PER_NODE
NODE_NAMES = {f"node-{index}" for index in range(NODES)}


def job(name, **spec):
    return pod(name, requests={"cpu": "500m"}, **spec)


def pods_by_node(plane):
    return Counter(filter(None, (each["spec"].get("nodeName") for each in plane.pods())))


class Load:
    """Its pods trickle in, so that a fault meets binds under way. The last of them come only in `hurry`."""

    def __init__(self, plane):
        self._plane = plane
        self._left = [job(f"job-{index}") for index in range(ROOM + SURPLUS)]
        self._first_leader = None
        self._hurry = threading.Event()
        self._thread = threading.Thread(target=self._create_pods, daemon=True)
        plane.create_all(map(node, NODE_NAMES))

    def start(self):
        self._thread.start()
        self.wait_for_binds(10)
        self._first_leader = self._plane.lease_holder()

    def wait_for_binds(self, count):
        wait_for(lambda: pods_by_node(self._plane).total() >= count)

    def stop(self):
        self._left.clear()
        self._hurry.set()
        if self._thread.is_alive():
            self._thread.join()

    def hurry(self):
        """Returns once every pod has been created."""
        self._hurry.set()
        self._thread.join()

    def settle(self):
        """Waits until every node is exactly full, and each pod that is left over has been told why."""
        self.hurry()

        def settled():
            pods = self._plane.pods()
            counts = Counter(name for each in pods if (name := each["spec"].get("nodeName")) in NODE_NAMES)
            assert max(counts.values()) <= PODS_PER_NODE, f"overcommitted: {counts}"
            return counts.total() == ROOM and all(each["status"].get("conditions") for each in pods)

        wait_for(settled, every=0.3)

    def assert_mirrored_by(self, berth):
        """The mirror is written from the cache, so this compares the cache with a fresh list."""
        pods = {(each["metadata"]["uid"], each["spec"].get("nodeName", "")) for each in self._plane.pods()}
        wait_for(lambda: set(query(berth, "SELECT uid, node FROM scheduler_core_podrecord")) == pods)
        nodes = {(each["metadata"]["name"],) for each in self._plane.nodes()}
        wait_for(lambda: set(query(berth, "SELECT name FROM scheduler_core_noderecord WHERE state != 'Gone'")) == nodes)

    def assert_no_restart(self):
        """`berth up` starts a crashed worker again, and a fresh list would then hide what the fault did."""
        assert self._plane.lease_holder() == self._first_leader

    def _create_pods(self):
        while self._left:
            if not self._hurry.wait(0.02) and len(self._left) <= 2 * SURPLUS:
                continue
            with contextlib.suppress(IndexError):
                self._create(self._left.pop())

    def _create(self, manifest):
        while True:
            try:
                return self._plane.create(manifest)
            except (Refused, urllib3.exceptions.HTTPError) as error:
                if getattr(error, "status", 0) == 409:
                    return None
                time.sleep(0.1)
