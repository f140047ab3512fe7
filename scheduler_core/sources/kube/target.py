"""Which cluster to talk to. Nothing is ever taken from KUBECONFIG or ~/.kube/config."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    kubeconfig: Path | None = None
    context: str | None = None
    in_cluster: bool = False

    @property
    def kubectl_flags(self) -> tuple[str, ...]:
        """Flags that aim kubectl at the same cluster from any folder. There are none for a service account."""
        if self.kubeconfig is None:
            return ()
        return (f"--kubeconfig={self.kubeconfig.absolute()}", *([f"--context={self.context}"] if self.context else []))

    def __str__(self) -> str:
        return "the pod's service account" if self.in_cluster else str(self.kubeconfig)
