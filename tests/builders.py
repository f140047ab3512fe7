"""Short ways to write Kubernetes objects. Each builder returns a manifest, and `decode` makes Berth's object of it."""

import msgspec

from scheduler_core.objects.affinity import PREFERRED, REQUIRED
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import HOSTNAME

GPU = "nvidia.com/gpu"


def decode(manifest):
    return msgspec.convert(manifest, KINDS.find(manifest["apiVersion"], manifest["kind"]))


def manifest(kind, name, *, labels=None, meta=None, **body):
    metadata = {"name": name, "labels": labels or {}}
    decoder = next(each for each in KINDS if each.__name__ == kind)
    if decoder.namespaced:
        metadata["namespace"] = "default"
    return {
        "apiVersion": decoder.api_version,
        "kind": decoder.group_kind().kind,
        "metadata": metadata | (meta or {}),
        **body,
    }


def node(name, labels=None, *, ready="True", allocatable=None, images=(), status=None, **spec):
    resources = {"cpu": "4", "memory": "16Gi", "pods": "110"} | (allocatable or {})
    conditions = [{"type": "Ready", "status": ready}] if ready else []
    usual = {"capacity": resources, "allocatable": resources, "conditions": conditions, "images": list(images)}
    status = usual | (status or {})
    return manifest("Node", name, labels={HOSTNAME: name} | (labels or {}), spec=spec, status=status)


def container(requests=None, name="main", **fields):
    # The API server insists on limits for extended resources.
    limits = {resource: amount for resource, amount in (requests or {}).items() if "/" in resource}
    return {"name": name, "image": "app:1", "resources": {"requests": requests or {}, "limits": limits}, **fields}


def pod(name, labels=None, *, requests=None, on=None, meta=None, status=None, **spec):
    containers = [container({"cpu": "100m"} if requests is None else requests)]
    spec = {"schedulerName": "berth", "containers": containers} | ({"nodeName": on} if on else {}) | spec
    return manifest("Pod", name, labels=labels, meta=meta, spec=spec, **({"status": status} if status else {}))


def service(name, selector, **meta):
    return manifest("Service", name, meta=meta, spec={"selector": selector, "clusterIP": "None"})


def owned_by(kind, name, uid="owner-uid"):
    api_version = "v1" if kind in ("Pod", "ReplicationController") else "apps/v1"
    return {
        "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}]
    }


def requirement(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms, preferred=()):
    required = {REQUIRED: {"nodeSelectorTerms": list(terms)}} if terms else {}
    return {"nodeAffinity": required | {PREFERRED: [{"weight": w, "preference": term} for w, term in preferred]}}


def named(node_name, operator="In"):
    return {"matchFields": [requirement("metadata.name", operator, node_name)]}


def policy(*profiles, **settings):
    """A KubeSchedulerConfiguration whose profiles are called `berth` unless they say otherwise."""
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "berth"} | profile for profile in profiles or [{}]],
        **settings,
    }


def enabling(**plugins):
    """A profile with these plugins, and their arguments, beside the stock ones."""
    return {
        "plugins": {"multiPoint": {"enabled": [{"name": name} for name in plugins]}},
        "pluginConfig": [{"name": name, "args": args} for name, args in plugins.items() if args],
    }


def pod_term(labels, key=HOSTNAME, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **fields}


def spread(labels, key, *, hard=True, **fields):
    return pod_term(labels, key, whenUnsatisfiable="DoNotSchedule" if hard else "ScheduleAnyway", maxSkew=1) | fields
