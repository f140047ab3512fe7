"""Which cluster to talk to. Nothing is ever taken from KUBECONFIG or ~/.kube/config."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    kubeconfig: Path | None = None
    context: str | None = None
    in_cluster: bool = False

    def __str__(self) -> str:
        return "the pod's service account" if self.in_cluster else str(self.kubeconfig)
