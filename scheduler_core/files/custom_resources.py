"""Objects of kinds that Berth does not read. An operator may turn any of them into pods."""

from contextlib import suppress
from typing import NamedTuple

from scheduler_core.errors import BadInput
from scheduler_core.files.entries import Entry
from scheduler_core.objects.base import GroupKind, Meta, Model
from scheduler_core.objects.requests import check_quantities
from scheduler_core.objects.workloads import ReplicaSetSpec

# When new, these make `replicas` pods of their `template`, as a ReplicaSet does.
_LIKE_REPLICA_SETS = {GroupKind("argoproj.io", "Rollout"), GroupKind("apps.kruise.io", "CloneSet")}
# What charts commonly hold besides their workloads, by the end of its API group or by kind.
_GROUPS_WITHOUT_PODS = (
    ".k8s.io",
    "cert-manager.io",
    "cilium.io",
    "external-secrets.io",
    "networking.istio.io",
    "route.openshift.io",
    "security.istio.io",
    "traefik.io",
)
_KINDS_WITHOUT_PODS = ("AnalysisTemplate", "PodGroup", "PodMonitor", "PrometheusRule", "SealedSecret", "ServiceMonitor")


class CustomResource(NamedTuple):
    api_version: str
    kind: str
    metadata: Meta
    spec: ReplicaSetSpec | None  # Where Berth can tell its pods.


class _Named(Model):
    metadata: Meta


class _Replicated(Model):
    spec: ReplicaSetSpec


def custom_resources(entries: list[Entry], namespace: str) -> list[CustomResource]:
    """Those that may make pods."""
    return [_read(entry, namespace) for entry in entries if _may_make_pods(GroupKind.of(entry.api_version, entry.kind))]


def _may_make_pods(kind: GroupKind) -> bool:
    """The group of a custom resource always has a dot."""
    return "." in kind.group and not kind.group.endswith(_GROUPS_WITHOUT_PODS) and kind.kind not in _KINDS_WITHOUT_PODS


def _read(entry: Entry, namespace: str) -> CustomResource:
    """Berth does not know these kinds' schemas, so nothing in them is an error."""
    meta, spec = Meta(name=""), None
    with suppress(BadInput, ValueError):
        meta = entry.decode(_Named).metadata
        if GroupKind.of(entry.api_version, entry.kind) in _LIKE_REPLICA_SETS:
            written = entry.decode(_Replicated).spec
            check_quantities(written.template.spec)
            spec = written if written.template.spec.containers else None
    meta.namespace = meta.namespace or namespace
    return CustomResource(entry.api_version, entry.kind, meta, spec)
