"""Stories that any Berth that binds must get through, whoever started it."""

from tests.builders import manifest, node, pod
from tests.storage_builders import claim, late_class, mounts, volume
from tests.support.processes import wait_for


def place(plane, manifest):
    plane.create(manifest)
    return lands(plane, manifest)


def lands(plane, manifest):
    return wait_for(lambda: plane.node_of(manifest))


def refuse(plane, manifest):
    """Returns the message that the new pod gets."""
    plane.create(manifest)
    wait_for(lambda: plane.condition(manifest))
    assert plane.node_of(manifest) is None
    return plane.refusal_of(manifest)


def preempts_the_least_important(plane, labels=None):
    plane.create(manifest("PriorityClass", "middle", value=5))
    plane.create(manifest("PriorityClass", "high", value=9))
    plane.create(node("crowded", {"story": "preemption"} | (labels or {})))
    half = {"requests": {"cpu": "2"}, "nodeSelector": {"story": "preemption"}}
    low = plane.create(pod("low", on="crowded", **half))
    middle = plane.create(pod("middle", on="crowded", priorityClassName="middle", **half))
    urgent = plane.create(pod("urgent", priorityClassName="high", **half))

    wait_for(lambda: plane.get(low)["metadata"].get("deletionTimestamp"))
    assert plane.condition(low, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    wait_for(lambda: plane.get(urgent)["status"].get("nominatedNodeName") == "crowded")
    assert plane.node_of(urgent) is None

    plane.delete(low)
    assert lands(plane, urgent) == "crowded"
    assert plane.get(middle) == middle
    (event,) = wait_for(lambda: plane.events("Preempted"))
    assert (event["regarding"]["name"], event["related"]["name"]) == ("low", "urgent")


def binds_and_provisions_volumes(plane, labels=None):
    here = {"story": "volumes"}
    plane.create(node("with-disks", here | (labels or {})))
    late = {"storage_class": "late"}
    plane.create_all([late_class("late"), volume("existing", **late), claim("first", **late), claim("second", **late)])

    first = plane.create(pod("first", volumes=mounts("first"), nodeSelector=here))
    assert wait_for(lambda: plane.get(volume("existing"))["spec"].get("claimRef"))["name"] == "first"
    second = plane.create(pod("second", volumes=mounts("second"), nodeSelector=here))
    annotations = wait_for(lambda: plane.get(claim("second"))["metadata"].get("annotations"))
    assert annotations["volume.kubernetes.io/selected-node"] == "with-disks"

    place(plane, pod("meanwhile", nodeSelector=here))
    assert (plane.node_of(first), plane.node_of(second)) == (None, None)

    plane.patch(claim("first"), claim("first", volume="existing", **late))  # As the volume controller would.
    plane.create(volume("provisioned", claim="second", **late))
    plane.patch(claim("second"), claim("second", volume="provisioned", **late))
    assert (lands(plane, first), lands(plane, second)) == ("with-disks", "with-disks")
