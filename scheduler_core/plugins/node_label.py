from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np

from scheduler_core.cluster.arrays import Rows
from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import meeting
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.framework.arguments import LabelKey, Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.fixes.edits import Choice, RefusingNode
from scheduler_core.framework.fixes.labels import labellings
from scheduler_core.framework.hooks import Filter, Score
from scheduler_core.framework.results import MAX_SCORE, Rejection, Scores, Topic
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Requirement

LabelKeys = tuple[LabelKey, ...]


class NodeLabel(Filter, Score):
    """Requires or prefers that nodes have, or lack, certain labels, whatever their values."""

    retry_on = (ChangeKind.NODE_LABELS,)
    topic = Topic.SELECTED

    class Args(Settings):
        present_labels: Annotated[LabelKeys, msgspec.Meta(description="Labels that a node must have.")] = ()
        absent_labels: Annotated[LabelKeys, msgspec.Meta(description="Labels that a node must not have.")] = ()
        present_labels_preference: Annotated[
            LabelKeys, msgspec.Meta(description="Labels that raise a node's score.")
        ] = ()
        absent_labels_preference: Annotated[
            LabelKeys, msgspec.Meta(description="Labels that lower a node's score.")
        ] = ()

        def __post_init__(self) -> None:
            required = set(self.present_labels) & set(self.absent_labels)
            if both := required or set(self.present_labels_preference) & set(self.absent_labels_preference):
                raise ValueError(f"{min(both)} cannot be both present and absent")

    args: Args

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        for requirement in _requirements(self.args.present_labels, self.args.absent_labels):
            yield _unmet(requirement, cluster)

    def remedies(self, refusing: RefusingNode) -> Iterator[Choice]:
        required = _requirements(self.args.present_labels, self.args.absent_labels)
        yield list(labellings(refusing.node, [required], refusing.is_new))

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        wishes = _requirements(self.args.present_labels_preference, self.args.absent_labels_preference)
        if not wishes:
            return None
        granted = np.sum([meeting(cluster.nodes, wish)[rows] for wish in wishes], axis=0)
        return Scores(granted, granted * MAX_SCORE // len(wishes))


def _requirements(present: LabelKeys, absent: LabelKeys) -> list[Requirement]:
    return [Requirement(key, "Exists") for key in present] + [Requirement(key, "DoesNotExist") for key in absent]


def _unmet(requirement: Requirement, cluster: Cluster) -> Rejection:
    detail = f"the policy {'requires' if requirement.operator == 'Exists' else 'forbids'} the label {requirement.key}"
    return Rejection(
        ~meeting(cluster.nodes, requirement),
        "node(s) didn't have the requested labels",
        lambda row: detail,
        code=Code.POLICY_SELECTOR,
    )
