"""What a plugin tells the engine of a gang: pods of which none is bound until enough of them can be placed at once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler_core.cluster.changes import Trigger
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.shape import Shape


class GangKey(NamedTuple):
    namespace: str
    name: str
    api: str  # How its members join it. Gangs of two APIs may have the same name.


class Topology(NamedTuple):
    """Members with an equal one are kept within one value of a node label, or within as few as can be."""

    label: str
    required: bool
    whole_gang: bool = False


@dataclass(slots=True)
class Members:
    """A gang's pods by UID. The cluster keeps this current, so do not modify it."""

    waiting: dict[str, Pod] = field(default_factory=dict)  # Without those that have scheduling gates.
    waiting_by_shape: dict[Shape, dict[str, Pod]] = field(default_factory=dict)
    nominated_by_shape: dict[Shape, dict[str, Pod]] = field(default_factory=dict)  # They wait too.
    placed: dict[str, Pod] = field(default_factory=dict)  # Bound or reserved, and not being deleted.
    succeeded: dict[str, Pod] = field(default_factory=dict)
    placed_by_role: Counter[str] = field(default_factory=Counter)
    succeeded_by_owner: dict[str, Counter[str]] = field(default_factory=dict)  # By the controller's UID, then role.


class Gang(NamedTuple):
    """It describes the cluster at one instant, so ask again after a change."""

    key: GangKey
    minimum: int
    missing: int  # How many more members must be placed. With 0, each further member is placed as a single pod.
    missing_by_role: Mapping[str, int]  # Only the roles that are short. `missing` includes them.
    members: Members
    retry_on: tuple[Trigger, ...] = ()  # The changes that could alter its minimum.
    selector: str = ""  # Selects its members for kubectl, where they join by a label.

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def half_bound(self) -> bool:
        return bool(self.missing and self.members.placed)
