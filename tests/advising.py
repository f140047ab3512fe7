"""Advice about manifests, and the pods and workloads that its tests need."""

import json

from scheduler_core.advice.adviser import Adviser
from scheduler_core.advice.what_if.forecasting import simulate
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.files.dump import parse_dump
from scheduler_core.policy.loading import load_policy, parse_policy
from tests.builders import decode, manifest, owned_by, pod

NOW = 1_800_000_000
DEFAULT = load_policy("default")


def advised(subject, *manifests, policy=None):
    cluster = Cluster.of(map(decode, (*manifests, subject)))
    return Adviser(cluster, parse_policy(policy) if policy else DEFAULT).advise(decode(subject))


def summaries(subject, *manifests, policy=None):
    return [fix.summary for fix in advised(subject, *manifests, policy=policy).fixes]


def dump_of(manifests, beside=()):
    return parse_dump([(json.dumps({"kind": "List", "items": manifests}).encode(), "dump")], beside)


def forecast(manifests, apply=None, policy=None, **scenario):
    applied = dump_of(apply) if apply else None
    return simulate(dump_of(manifests), parse_policy(policy) if policy else DEFAULT, Scenario(**scenario), NOW, applied)


def member(app, index, cpu="1", kind="ReplicaSet", **spec):
    """A pod of the Deployment `app`, or of another kind of controller with that name."""
    owner = owned_by(kind, f"{app}-v1" if kind == "ReplicaSet" else app)
    return pod(f"{app}-{index}", {"app": app, "pod-template-hash": "v1"}, requests={"cpu": cpu}, meta=owner, **spec)


def workload(kind, name, replicas=None, cpu="1", pod_spec=None, meta=None, **spec):
    """A manifest whose pods have the label `app`. A Job's `replicas` are its parallelism."""
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(name, requests={"cpu": cpu} if cpu else {})["spec"]}
    template["spec"] |= ({"restartPolicy": "Never"} if kind == "Job" else {}) | (pod_spec or {})
    size = {} if replicas is None else {"parallelism" if kind == "Job" else "replicas": replicas}
    selector = {} if kind == "Job" else {"selector": {"matchLabels": labels}}
    return manifest(kind, name, meta=meta, spec=size | selector | {"template": template} | spec)


def deployment(name, replicas, cpu="1", **spec):
    return workload("Deployment", name, replicas, cpu, spec)


def budget(name, app=None, **spec):
    return manifest("PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": app}} if app else {}} | spec)


def quota(**hard):
    return manifest("ResourceQuota", "team", spec={"hard": hard})


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def event(about, reason, message, at="2026-01-01T00:00:00Z", **subject):
    involved = {"kind": "Pod", "namespace": "default", "name": about} | subject
    metadata = {"name": f"{about}.{reason.lower()}", "namespace": "default"}
    body = {"involvedObject": involved, "reason": reason, "message": message, "lastTimestamp": at}
    return {"apiVersion": "v1", "kind": "Event", "metadata": metadata, **body}
