"""All that another package's plugin may import from Berth. docs/plugins.md describes it."""

from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.fixes.edits import Edit
from scheduler_core.framework.results import Rejection
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.plugins.installed.interface import FilterPlugin, Nodes, ScorePlugin, edit_pod, label_node, reject

__all__ = [
    "Edit",
    "FilterPlugin",
    "Node",
    "Nodes",
    "Pod",
    "PodSpec",
    "Rejection",
    "ScorePlugin",
    "Settings",
    "edit_pod",
    "label_node",
    "reject",
]
