"""The operating system and architecture that a pod's image needs, which no scheduler checks."""

from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.matching import wanted_by
from scheduler_core.cluster.nodes import NodeTable
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Requirement

OS_LABELS = ("kubernetes.io/os", "beta.kubernetes.io/os")
SYSTEM_LABELS = (*OS_LABELS, "node.kubernetes.io/windows-build")  # No fix changes a selector on these.
ARCH_LABELS = ("kubernetes.io/arch", "beta.kubernetes.io/arch")


def systems_of(pod: Pod, requirements: list[Requirement], nodes: NodeTable) -> set[str]:
    """By `spec.os`, else by its selectors' `requirements`, else by the nodes that they select. The default is Linux."""
    if pod.spec.os:
        return {pod.spec.os.name}
    if named := {
        value for one in requirements if one.key in OS_LABELS and one.operator == "In" for value in one.values
    }:
        # A value that names no system is a typo, and Linux is by far the likeliest meaning.
        return {"windows" if value.lower().startswith("win") else "linux" for value in named}
    selected = wanted_by(nodes, pod) & nodes.present
    only_windows = (
        requirements and selected.any() and not (selected & ~nodes.label(OS_LABELS[0]).among(["windows"])).any()
    )
    return {"windows" if only_windows else "linux"}


def on_other_systems(systems: set[str], nodes: NodeTable) -> Mask:
    """A node without the label is not among them."""
    label = nodes.label(OS_LABELS[0])
    return label.given & ~label.among(systems)
