"""What the input lacks that a verdict depends on."""

from collections.abc import Iterable, Iterator

from berth.explain.inquiry import Inquiry
from scheduler_core.advice.words import some
from scheduler_core.files.dump import Dump
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import compile_selector
from scheduler_core.objects.storage import NO_PROVISIONER, CSIDriver, PersistentVolume, StorageClass
from scheduler_core.plugins.volumes.claims import claims_of, waits_for_consumer

_ALL_KINDS = {kind.__name__: kind for kind in KINDS}
MOST_UNJUDGED = 10
COMPLETE_DUMP = "kubectl berth dump > cluster.json"


def describe_gaps(inquiry: Inquiry, stuck: Iterable[Pod] = ()) -> list[str]:
    """`stuck` are the pods that were explained without being judged, since they have a node."""
    dump, cluster = inquiry.dump, inquiry.cluster
    gaps = {}
    if not cluster.nodes.count:
        gaps["Node"] = "The input has no nodes."
    elif _may_lack_placed_pods(dump) and (inquiry.subjects or "Pod" not in dump.kinds):
        gaps["Pod"] = "The input has no pods that are on nodes, so every node looks empty."
    elif absent := sorted(name for name in cluster.nodes.row_of if not cluster.nodes.get(name)):
        gaps["Node"] = f"Pods are on nodes that the input does not have: {some(absent)}."
    elif namespace := _only_namespace(dump):
        gaps["Pod"] = f"All the pods are in the namespace {namespace}, so the nodes may look emptier than they are."
    for pod in (*(subject.pod for subject in inquiry.subjects), *stuck):
        for kind, need in _needs(pod, inquiry):
            if kind not in dump.kinds:
                lack = "You may not list" if kind in dump.forbidden else "The input has no"
                gaps.setdefault(kind, f"{lack} {_ALL_KINDS[kind].plural}, and {pod.key} {need}.")
    for kind, name in sorted(inquiry.manifests.unknown_classes):
        gaps.setdefault(kind, f"The input has no {kind} {name}, so pods that name it are judged without it.")
    unjudged = [
        f"{one.kind} {one.metadata.namespace}/{one.metadata.name} is a custom resource, so its pods are not judged."
        + (" `berth simulate --apply` can place them." if one.spec else "")
        for one in dump.custom_resources
        if not (one.metadata.uid or inquiry.wanted)
    ][:MOST_UNJUDGED]
    if not gaps:
        return unjudged
    remedy = [] if dump.forbidden else ["For a complete dump, run:", f"  {COMPLETE_DUMP}"]
    return [*unjudged, "These verdicts may be incomplete:", *(f"  {gap}" for gap in gaps.values()), *remedy]


def _may_lack_placed_pods(dump: Dump) -> bool:
    """A cluster that was asked for every kind has told of all its pods, even if none is on a node."""
    is_whole = dump.kinds.union(dump.forbidden) >= _ALL_KINDS.keys() and "Pod" in dump.kinds
    return not (is_whole or any(pod.spec.node_name for pod in dump.pods))


def _only_namespace(dump: Dump) -> str:
    """The sign of a forgotten `--all-namespaces`: nodes that have pulled images also run pods of other namespaces."""
    namespaces = {pod.namespace for pod in dump.pods if pod.spec.node_name}
    has_kubelets = any(type(obj) is Node and obj.status.images for obj in dump.objects)
    return min(namespaces) if len(namespaces) == 1 and has_kubelets and "Namespace" not in dump.kinds else ""


def _needs(pod: Pod, inquiry: Inquiry) -> Iterator[tuple[str, str]]:
    """Each kind that the pod's verdict reads, and why."""
    cluster = inquiry.cluster
    claims = claims_of(pod, cluster)
    for use in pod.claims:
        if all(use != found for found, _ in claims):
            yield "PersistentVolumeClaim", f"mounts the claim {use.name}"
    for _, claim in claims:
        if name := claim.spec.volume_name:
            yield "PersistentVolume", f"mounts the volume {name}"
            if (volume := cluster.store[PersistentVolume].get(name)) and volume.attachment:
                yield "CSINode", "attaches a volume, of which a node may take only so many"
        elif claim.spec.storage_class_name != "":
            yield "StorageClass", f"mounts the claim {claim.name}, which has no volume yet"
            if waits_for_consumer(claim, cluster):
                provisioner = cluster.store[StorageClass][claim.class_name].provisioner
                if provisioner in ("", NO_PROVISIONER):
                    yield "PersistentVolume", f"needs an existing volume for the claim {claim.name}"
                elif (driver := cluster.store[CSIDriver].get(provisioner)) and driver.spec.storage_capacity:
                    yield "CSIStorageCapacity", f"needs free storage for the claim {claim.name}"
    for rules in filter(None, (pod.spec.affinity.pod_affinity, pod.spec.affinity.pod_anti_affinity)):
        for term in (*rules.required, *(soft.pod_affinity_term for soft in rules.preferred)):
            if term.namespace_selector and compile_selector(term.namespace_selector).requirements:
                yield "Namespace", "selects namespaces by their labels"
