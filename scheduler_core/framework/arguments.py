"""The base of plugins' arguments, and the types that they share."""

from typing import Annotated

import durationpy
import msgspec


class ArgumentError(Exception):
    """`path` starts at the plugin's arguments, as in `queues[2].parent`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.path, self.problem = path, problem


class Settings(msgspec.Struct, rename="camel", kw_only=True):
    """A part of a policy."""

    def check(self) -> None:
        """Raises ArgumentError for a plugin's arguments that have the right types and still make no sense."""


def duration_seconds(field: str, duration: str, default: float) -> float:
    try:
        seconds: float = durationpy.from_str(duration or "0").total_seconds()
    except durationpy.DurationError:
        raise ValueError(f"{field}: {duration!r} is not a duration such as 15s or 1m30s") from None
    if seconds < 0:
        raise ValueError(f"{field}: {duration!r} is negative")
    return seconds or default


LabelKey = Annotated[
    str, msgspec.Meta(pattern=r"^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?\Z")
]
Percent = Annotated[int, msgspec.Meta(ge=0, le=100)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]

MatchLabelKeys = Annotated[
    tuple[LabelKey, ...],
    msgspec.Meta(
        description="Count only peers that share the pod's values of these labels, such as pod-template-hash."
    ),
]
