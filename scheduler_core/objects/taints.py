"""Taints, and the tolerations that answer them."""

import re
from collections.abc import Iterable
from typing import Annotated

from scheduler_core.objects.base import Value
from scheduler_core.objects.choices import one_of

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # Kubernetes compares no number with a plus or a leading zero.


class Taint(Value, frozen=True):
    key: str
    effect: Annotated[str, one_of(*_EFFECTS)]
    value: str = ""

    @property
    def hard(self) -> bool:
        """Whether it keeps pods off. An effect that Berth does not know does, which is the safe guess."""
        return self.effect != "PreferNoSchedule"

    def tolerated_by(self, tolerations: Iterable["Toleration"]) -> bool:
        return any(
            toleration.effect in ("", self.effect)
            and toleration.key in ("", self.key)
            and toleration.accepts(self.value)
            for toleration in tolerations
        )

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Value, frozen=True):
    key: str = ""
    operator: Annotated[str, one_of("", "Equal", "Exists", "Gt", "Lt")] = ""
    value: str = ""
    effect: Annotated[str, one_of("", *_EFFECTS)] = ""
    toleration_seconds: int | None = None

    def accepts(self, taint_value: str) -> bool:
        match self.operator:
            case "Exists":
                return True
            case "" | "Equal":
                return taint_value == self.value
            case "Gt" | "Lt" if _is_comparable(taint_value) and _is_comparable(self.value):
                difference = int(taint_value) - int(self.value)
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


def _is_comparable(text: str) -> bool:
    return _PLAIN_INTEGER.fullmatch(text) is not None and -(1 << 63) <= int(text) < 1 << 63


CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
NOT_READY = Taint(key="node.kubernetes.io/not-ready", effect="NoSchedule")
UNREACHABLE = Taint(key="node.kubernetes.io/unreachable", effect="NoSchedule")
