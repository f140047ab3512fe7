from tests.advising import forecast
from tests.builders import GPU, container, manifest
from tests.gang_builders import MINIMUM, NAME, coscheduling_group, gpu_nodes, running


def job(size, labels=None, **spec):
    spec = {"schedulerName": "berth", "restartPolicy": "Never", "containers": [container({GPU: "8"})]} | spec
    template = {"metadata": {"labels": labels or {NAME: "train", MINIMUM: str(size)}}, "spec": spec}
    counts = {"completionMode": "Indexed", "completions": size, "parallelism": size}
    return manifest("Job", "train", spec=counts | {"template": template})


def test_a_job_that_does_not_fit_whole_stays_pending_whole():
    told = forecast(gpu_nodes(3), apply=[job(4)])
    assert (told.placed, len(told.pending)) == ([], 4)
    assert all("gang train: 3 of 4 members fit." in each.message for each in told.pending)


def test_a_pod_group_in_the_manifest_counts():
    told = forecast(gpu_nodes(3), apply=[job(4, {"scheduling.x-k8s.io/pod-group": "g"}), coscheduling_group("g", 2)])
    assert (len(told.placed), len(told.pending)) == (3, 1)


def test_a_victims_whole_gang_is_foretold_to_go():
    urgent = manifest("PriorityClass", "urgent", value=10)
    told = forecast([*gpu_nodes(2), *running("low", [0, 1]), urgent], apply=[job(1, priorityClassName="urgent")])
    assert (len(told.placed), len(told.preempted)) == (1, 2)
