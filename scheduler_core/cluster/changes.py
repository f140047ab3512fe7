"""What can change in a cluster that might let a refused pod fit. A heartbeat is none of these."""

from enum import Flag, auto
from functools import cache


class Change(Flag):
    NONE = 0
    NODE_ADDED = auto()
    NODE_REMOVED = auto()
    NODE_LABELS = auto()
    NODE_SPEC = auto()  # Taints and cordons.
    NODE_RESOURCES = auto()
    NODE_HEALTH = auto()
    POD_ADDED = auto()  # To a node. A pod that changes there counts as removed and added.
    POD_REMOVED = auto()
    GROUPS = auto()  # Namespaces, Services and controllers.
    STORAGE = auto()

    def __or__(self, other: "Change") -> "Change":
        """A bind takes a dozen of these, and Flag's own is several times slower."""
        return _with_value(self._value_ | other._value_)


_with_value = cache(Change)
ANY_CHANGE = ~Change.NONE
