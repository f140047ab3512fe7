"""Which cluster to talk to. Only `kubectl berth` takes one from KUBECONFIG or ~/.kube/config."""

import os
from pathlib import Path
from typing import NamedTuple


class Target(NamedTuple):
    kubeconfig: Path | None = None
    context: str | None = None
    in_cluster: bool = False
    merged_with: tuple[Path, ...] = ()  # The files that follow `kubeconfig` in KUBECONFIG.

    @property
    def kubectl_flags(self) -> tuple[str, ...]:
        """Flags that aim kubectl at the same cluster from any folder. There are none for a service account."""
        if self.kubeconfig is None:
            return ()
        # No flag takes several files, so kubectl has to find those in KUBECONFIG, as Berth did.
        file = () if self.merged_with else (f"--kubeconfig={self.kubeconfig.absolute()}",)
        return (*file, *([f"--context={self.context}"] if self.context else []))

    def __str__(self) -> str:
        if self.in_cluster:
            return "the pod's service account"
        return os.pathsep.join(map(str, (self.kubeconfig, *self.merged_with)))
