import msgspec

from benchmarks.explain import pod
from scheduler_core.objects.pod import Pod


def replica(index, **status):
    manifest = pod("web", index, "1", nodeName="node-1")
    manifest["status"] |= status
    return msgspec.json.decode(msgspec.json.encode(manifest), type=Pod)


def test_replicas_share_what_is_equal():
    one, other = replica(1), replica(2)

    assert one.labels is other.labels
    assert one.metadata.owner_references is other.metadata.owner_references
    assert one.spec.node_name is other.spec.node_name
    assert one.status.container_statuses is other.status.container_statuses
    assert [condition.type for condition in one.status.conditions] == ["Ready", "PodScheduled"]


def test_each_replica_keeps_a_status_that_is_its_own():
    reasons = ["ErrImagePull", "CrashLoopBackOff", "ErrImagePull"]
    statuses = ([{"name": "main", "state": {"waiting": {"reason": reason}}}] for reason in reasons)

    replicas = [replica(index, containerStatuses=each) for index, each in enumerate(statuses)]

    assert [each.status.container_statuses[0].state.waiting.reason for each in replicas] == reasons
