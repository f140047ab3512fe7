"""A data folder or a database belongs to one cluster, whose records, users and policy must not show as another's."""

from hashlib import sha256
from typing import NamedTuple

from scheduler_core.errors import BadInput


class WrongOwner(BadInput):
    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem} {remedy}")
        self.problem, self.remedy = problem, remedy


class DataOwner(NamedTuple):
    """The cluster whose records a folder or a database holds."""

    source: str  # A Worker.Source.
    address: str = ""  # The API server's, or the dump's files.
    uid: str | None = None  # Of kube-system. It outlasts a change of address, but is None if it cannot be read.

    def __str__(self) -> str:
        return {"demo": "the demo", "dump": f"the dump {self.address}"}.get(
            self.source, f"the cluster at {self.address}"
        )

    @property
    def folder_name(self) -> str:
        return f"{self.source}-{sha256(self.address.encode()).hexdigest()[:10]}" if self.address else self.source

    def take_over(self, known: "DataOwner", place: object, remedy: str) -> "DataOwner":
        """Raises WrongOwner unless `known` is the same cluster. Returns the owner to store in its place."""
        if not self._is_same(known):
            other = "an earlier cluster at that address" if str(known) == str(self) else known
            raise WrongOwner(f"Cannot use {place} for {self}: it belongs to {other}.", remedy)
        return self._replace(uid=self.uid or known.uid)

    def _is_same(self, other: "DataOwner") -> bool:
        if self.uid and other.uid:
            return self.uid == other.uid
        return (self.source, self.address) == (other.source, other.address)


DEMO = DataOwner("demo")
