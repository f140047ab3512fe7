import asyncio
import json

import pytest

from scheduler_core.engine import loop
from scheduler_core.engine.ports import Result, StatusUpdate
from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.files.dump import parse_dump
from scheduler_core.objects.node import ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.policy.loading import load_policy
from scheduler_core.sources.sandbox.source import SandboxSource
from tests.builders import decode, manifest, node, pod
from tests.virtual import VirtualRun


def dump_of(*manifests):
    return parse_dump([(json.dumps(manifests).encode(), "dump.json")])


def run(*manifests):
    return VirtualRun(lambda clock: SandboxSource.of_dump(dump_of(*manifests), clock), load_policy("default"))


def test_a_pod_is_bound_and_then_starts():
    sandbox = run(node("a"), pod("web"))
    sandbox.settle()
    web = sandbox.world.get(Pod, "default/web")
    assert (web.spec.node_name, web.status.phase, web.scheduled_condition.status) == ("a", "Pending", "True")
    sandbox.go_on(2)
    assert sandbox.world.get(Pod, "default/web").ready
    assert [event.reason for event in sandbox.source.api.events] == ["Scheduled"]


def test_a_refused_pod_gets_its_status_and_nothing_else_moves():
    others = [pod("theirs", schedulerName="default-scheduler"), pod("starting", on="a")]
    sandbox = run(node("a"), pod("huge", requests={"cpu": 9}), *others)
    before = sandbox.world.all(Pod)
    sandbox.go_on(30)
    huge, *rest = sandbox.world.all(Pod)
    assert huge.scheduled_condition.message.startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert rest == before[1:]


def test_a_victim_holds_its_room_until_it_has_stopped():
    sandbox = run(node("a"), pod("low", on="a", requests={"cpu": 4}), pod("high", priority=10))
    sandbox.settle()
    low, high = sandbox.world.all(Pod)
    assert (low.deleting, high.spec.node_name, high.status.nominated_node_name) == (True, "", "a")
    sandbox.go_on(15)
    assert [(found.name, found.spec.node_name) for found in sandbox.world.all(Pod)] == [("high", "a")]


@pytest.mark.parametrize("provisioner", ["disk.csi.example", "kubernetes.io/no-provisioner"])
def test_a_claim_gets_an_existing_volume_or_a_new_one(provisioner):
    storage = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"]}
    existing = manifest("PersistentVolume", "spare", spec=storage | {"capacity": {"storage": "2Gi"}})
    sandbox = run(
        node("a", {ZONE: "east"}),
        manifest("StorageClass", "disks", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"),
        manifest("PersistentVolumeClaim", "data", spec=storage | {"resources": {"requests": {"storage": "1Gi"}}}),
        pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        *([existing] if "no-provisioner" in provisioner else []),
    )
    sandbox.go_on(5)
    [claim], [volume] = sandbox.world.all(PersistentVolumeClaim), sandbox.world.all(PersistentVolume)
    assert (claim.bound, claim.spec.volume_name, volume.is_promised_to(claim)) == (True, volume.name, True)
    assert sandbox.world.get(Pod, "default/db").spec.node_name == "a"


def test_a_write_for_a_pod_whose_name_was_reused_is_obsolete():
    old, new = decode(pod("db-0", meta={"uid": "old"})), decode(pod("db-0", meta={"uid": "new"}))
    source, replies = SandboxSource([new]), []
    source.api.bind(old, "a", replies.append)
    source.api.write_status(old, StatusUpdate("Unschedulable", "no"), True, replies.append)
    source.api.evict(old, new, replies.append)
    assert replies == []
    source.world.advance()
    assert [reply.result for reply in replies] == [Result.OBSOLETE] * 3
    assert source.world.all(Pod) == [new]


async def test_it_runs_on_a_real_event_loop():
    source = SandboxSource.of_dump(dump_of(node("a"), pod("web")))
    scheduler = Scheduler(load_policy("default"), source.api, source.world.clock)
    assert not source.status.synced
    async with asyncio.timeout(60), asyncio.TaskGroup() as group:
        tasks = [group.create_task(source.run(scheduler)), group.create_task(loop.run(scheduler))]
        while not source.world.get(Pod, "default/web").spec.node_name:
            await asyncio.sleep(0.01)
        assert (source.status.synced, scheduler.leading) == (True, True)
        for task in tasks:
            task.cancel()
    assert not scheduler.leading
