"""Gangs under the real Job controller, and each PodGroup API against a schema of its own."""

import re
from collections import Counter
from pathlib import Path

import pytest
import yaml

from scheduler_core.engine.ports import Result, Write
from scheduler_core.plugins.gangs.pod_groups import PodGroup
from scheduler_core.plugins.gangs.status import with_condition
from scheduler_core.sources.kube.checks import ask_once
from scheduler_core.sources.kube.listing import Reader
from scheduler_core.sources.kube.object_writes import ObjectWriter
from scheduler_core.sources.kube.target import Target
from scheduler_core.sources.kube.write_queue import RateLimitedClient
from tests.builders import GPU, container, manifest, policy
from tests.commands import query, run_berth
from tests.gang_builders import (
    MINIMUM,
    NAME,
    VOLCANO_GROUP,
    VOLCANO_ROLE,
    coscheduling_group,
    gpu_nodes,
    gpu_pod,
    native_group,
    volcano_group,
)
from tests.live.roles import READ, kubeconfig_allowed_to, reading
from tests.support.api_client import collection_of
from tests.support.processes import wait_for

INTEGER, TEXT = {"type": "integer"}, {"type": "string"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def install(plane, group, version, spec, status, subresource):
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}} if subresource else {}}
    served["schema"] = {"openAPIV3Schema": record(spec=spec, status=status)}
    approval = {"api-approved.kubernetes.io": "unapproved, for a test"}
    names = {"kind": "PodGroup", "plural": "podgroups"}
    plane.create(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"podgroups.{group}", "annotations": approval},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [served]},
        }
    )


def install_volcano(plane):
    spec = record(minMember=INTEGER, minTaskMember={"type": "object", "additionalProperties": INTEGER}, queue=TEXT)
    install(plane, "scheduling.volcano.sh", "v1beta1", spec, record(phase=TEXT, running=INTEGER), subresource=False)


def placed(plane):
    return {each["metadata"]["name"] for each in plane.pods() if each["spec"].get("nodeName")}


def all_say(plane, words, count):
    conditions = (each for pod in plane.pods() for each in pod["status"].get("conditions", ()))
    return sum(each.get("reason") == "Unschedulable" and words in each["message"] for each in conditions) == count


def indexed_job(name, size):
    spec = {"schedulerName": "berth", "restartPolicy": "Never", "containers": [container({GPU: "8"})]}
    template = {"metadata": {"labels": {NAME: name, MINIMUM: str(size)}}, "spec": spec}
    counts = {"completionMode": "Indexed", "completions": size, "parallelism": size}
    return manifest("Job", name, spec=counts | {"template": template})


def test_indexed_jobs_run_whole_and_in_turn(full_cluster, start_berth):
    plane = full_cluster
    start_berth(f"--kubeconfig={plane.kubeconfig}")

    def running(job):
        pods = (each for each in plane.pods() if each["metadata"]["labels"][NAME] == job)
        return [each for each in pods if each["status"]["phase"] == "Running"]

    plane.create_all(gpu_nodes(4))
    first = plane.create(indexed_job("first", 3))
    wait_for(lambda: len(running("first")) == 3)
    plane.create(indexed_job("second", 4))
    wait_for(lambda: all_say(plane, "gang second: 1 of 4 members fit. The second needs 8 GPUs", 4))

    *done, last = running("first")
    for each in done:
        plane.end_pod(each)
    wait_for(lambda: all_say(plane, "gang second: 3 of 4 members fit.", 4))
    plane.end_pod(last, "Failed")
    # The room is the second gang's now, and the first Job's replacement pod needs no company.
    wait_for(lambda: len(running("second")) == 4)
    for each in running("second"):
        plane.end_pod(each)
    (replacement,) = wait_for(lambda: running("first"))
    plane.end_pod(replacement)
    wait_for(lambda: plane.get(first)["status"].get("succeeded") == 3)


def test_the_docs_lead_from_nothing_to_two_queues_and_a_gang(full_cluster, start_berth, tmp_path):
    plane, page = full_cluster, (Path(__file__).parents[2] / "docs/batch.md").read_text()
    queues, train, *_ = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    plane.create_all([*gpu_nodes(8), *(manifest("Namespace", team) for team in ("vision", "speech"))])
    start_berth(f"--kubeconfig={plane.kubeconfig}", policy=queues)

    def running():
        return Counter(each["metadata"]["namespace"] for each in plane.pods() if each["status"]["phase"] == "Running")

    def submit(team, name):
        renamed = yaml.safe_load(yaml.safe_dump(train).replace("name: train", f"name: {name}"))
        plane.create(renamed | {"metadata": {"name": name, "namespace": team}})

    submit("speech", "first")
    submit("speech", "second")
    wait_for(lambda: running() == {"speech": 8})
    submit("vision", "train")
    wait_for(lambda: running() == {"speech": 4, "vision": 4})
    notes = wait_for(lambda: [event["note"] for event in plane.events("Preempted")])
    assert "since queue vision is guaranteed 32 GPUs, uses 0, and takes back lent room" in notes[0]
    wait_for(lambda: "research is at its limit, 64 of 64 GPUs, and the gang needs 32" in str(plane.pods()))
    (file := tmp_path / "queues.yaml").write_text(yaml.safe_dump(queues))
    assert (
        "research is at its limit"
        in run_berth("explain", f"--kubeconfig={plane.kubeconfig}", f"--policy={file}").stdout
    )


def test_a_coscheduling_pod_group_is_read_and_left_alone(control_plane, start_berth):
    plane = control_plane
    spec = record(minMember=INTEGER, scheduleTimeoutSeconds=INTEGER)
    install(plane, "scheduling.x-k8s.io", "v1alpha1", spec, record(phase=TEXT), subresource=True)
    plane.create_all(gpu_nodes(2))
    plane.create_all(gpu_pod(f"job-{i}", labels={"scheduling.x-k8s.io/pod-group": "job"}) for i in range(3))
    start_berth(f"--kubeconfig={plane.kubeconfig}")
    wait_for(lambda: all_say(plane, 'podgroup "job" not found', 3))

    group = plane.create(coscheduling_group("job", 3))
    wait_for(lambda: all_say(plane, "gang job: 2 of 3 members fit.", 3))
    plane.patch(group, {"spec": {"minMember": 2}})
    wait_for(lambda: len(placed(plane)) == 2)
    assert not plane.calls("patch", "podgroups")


def test_a_volcano_pod_group_is_enqueued_and_its_roles_count(control_plane, start_berth):
    plane = control_plane
    install_volcano(plane)
    plane.create_all(gpu_nodes(2))
    start_berth(f"--kubeconfig={plane.kubeconfig}", policy=policy({"schedulerName": "volcano"}))

    group = volcano_group("job", 2, minTaskMember={"master": 1}, queue="research")
    plane.request("POST", collection_of(group), group | {"status": {"phase": "Pending", "running": 0}})
    wait_for(lambda: plane.get(group)["status"] == {"phase": "Inqueue", "running": 0})
    assert plane.get(group)["spec"] == group["spec"]

    def task(role, index):
        annotations = {VOLCANO_GROUP: "job", VOLCANO_ROLE: role}
        return gpu_pod(f"{role}-{index}", annotations=annotations, schedulerName="volcano")

    plane.create_all([task("worker", 0), task("worker", 1)])
    wait_for(lambda: all_say(plane, "It lacks 1 of role master.", 2))
    plane.create(task("master", 0))
    wait_for(lambda: placed(plane) == {"master-0", "worker-0"})


def test_volcanos_gang_is_explained_with_read_only_access(control_plane, start_berth):
    plane = control_plane
    install_volcano(plane)
    members = (gpu_pod(f"job-{i}", annotations={VOLCANO_GROUP: "job"}, schedulerName="volcano") for i in range(3))
    plane.create_all([*gpu_nodes(2), volcano_group("job", 3), *members])
    kubeconfig = f"--kubeconfig={kubeconfig_allowed_to(plane, 'reader', reading('*'))}"
    reason = "2 of 3 members fit"
    assert reason in run_berth("explain", kubeconfig).stdout

    berth = start_berth("--observe", kubeconfig)
    sql = f"SELECT DISTINCT name FROM scheduler_core_decisionrecord WHERE message LIKE '%gang job: {reason}.%'"
    wait_for(lambda: len(query(berth, sql)) == 3)
    assert {call.verb for call in plane.calls() if call.resource in ("pods", "pods/status", "podgroups")} <= set(READ)


def test_kubernetes_unmarks_a_victim_whose_delete_was_never_sent(full_cluster):
    """As when a worker dies between the two writes of an eviction. Berth relies on this, as kube-scheduler does."""
    plane = full_cluster
    plane.create_all(gpu_nodes(1))
    victim = plane.create(gpu_pod("victim", on="node-0"))
    wait_for(lambda: plane.get(victim)["status"]["phase"] == "Running")
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    plane.patch(victim, {"status": {"conditions": [mark | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]}}, "status")
    unmarked = {"type": "DisruptionTarget", "status": "False"}.items()
    wait_for(lambda: any(unmarked <= each.items() for each in plane.get(victim)["status"]["conditions"]))


@pytest.mark.parametrize(
    ("version", "schema", "whole", "condition"),
    [
        ("v1alpha2", TEXT, "PodGroup", "PodGroupScheduled"),
        ("v1beta1", record(single=record(), all=record()), {"all": {}}, "PodGroupInitiallyScheduled"),
    ],
)
def test_a_native_pod_group_is_written_in_the_version_that_is_served(
    control_plane, monkeypatch, version, schema, whole, condition
):
    """Kubernetes 1.34 lacks the API and drops `schedulingGroup`, so a CRD of another group takes the write."""
    monkeypatch.setattr(PodGroup, "api_version", f"{version}.example.com/v1beta1")
    plane = control_plane
    fields = dict.fromkeys(("type", "status", "reason", "message", "lastTransitionTime"), TEXT)
    conditions = {"type": "array", "items": record(fields, observedGeneration=INTEGER, **fields)}
    spec = record(schedulingPolicy=record(gang=record(["minCount"], minCount=INTEGER)), disruptionMode=schema)
    install(plane, f"{version}.example.com", version, spec, record(conditions=conditions), subresource=True)
    group = native_group("job", 2, disruptionMode=whole) | {"apiVersion": f"{version}.example.com/{version}"}
    plane.create(group)
    other = dict.fromkeys(fields, "Other") | {"message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    plane.patch(group, {"status": {"conditions": [other := other | {"observedGeneration": 1}]}}, "status")

    async def write(client):
        (read,) = (await Reader(client, PodGroup).list()).objects
        assert read.spec.is_disrupted_whole
        return await ObjectWriter().update([Write(read, with_condition(read, "", 0))], RateLimitedClient(client, 0, 0))

    assert ask_once(Target(plane.kubeconfig), write, silence_timeout=30).result is Result.DONE
    kept, written = plane.get(group)["status"]["conditions"]
    assert (kept, written["type"], written["status"]) == (other, condition, "True")
