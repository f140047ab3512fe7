"""The question: changes to try on a cluster."""

import msgspec

from scheduler_core.errors import BadInput

MOST_NEW_NODES = 5_000
MOST_NEW_PODS = 50_000  # Displaced, scaled up or from manifests.
MOST_COUNTED = 10_000  # By "how many more fit".
LARGEST_MANIFEST = 1 << 20
TOO_MANY_PODS = f"That needs a node for more than the limit of {MOST_NEW_PODS:,} pods."


class Scenario(msgspec.Struct, frozen=True, omit_defaults=True):
    drain: tuple[str, ...] = ()
    lose: tuple[str, ...] = ()  # Each a zone, or any node label as KEY=VALUE.
    add: tuple[tuple[str, int], ...] = ()  # A node, and how many more like it.
    scale: tuple[tuple[str, int], ...] = ()  # A workload as [KIND/]NAMESPACE/NAME, and its replicas.
    fit: str = ""  # A workload or a pod, of which to count how many more fit afterwards.
    # These come after the other changes, and take time.
    upgrade: str = ""  # A label selector. The nodes that it matches are replaced one at a time.
    surge: int = 0  # How many replacements are made ahead of the drains.
    rebalance: bool = False

    def check(self, has_manifest: bool) -> None:
        if self.surge and not self.upgrade:
            raise BadInput("A surge is part of an upgrade, so name the nodes to upgrade too.")
        if not 0 <= self.surge <= MOST_NEW_NODES:
            raise BadInput(f"The surge must be from 0 to {MOST_NEW_NODES:,} nodes.")
        if self == Scenario() and not has_manifest:
            raise BadInput("Name a change to try, or a workload of which to count how many more fit.")
        if any(number < 0 for _, number in (*self.add, *self.scale)):
            raise BadInput("A number of nodes or replicas cannot be negative.")
        if sum(count for _, count in self.add) > MOST_NEW_NODES:
            raise BadInput(f"That adds more than the limit of {MOST_NEW_NODES:,} nodes.")
        if sum(replicas for _, replicas in self.scale) > MOST_NEW_PODS:
            raise BadInput(f"That asks for more than the limit of {MOST_NEW_PODS:,} replicas.")

    def steps(self) -> list[str]:
        return [
            *([f"drain {', '.join(self.drain)}"] if self.drain else []),
            *(f"lose {place}" for place in self.lose),
            *(f"add {count:,} like {model}" for model, count in self.add),
            *(f"scale {workload} to {replicas:,}" for workload, replicas in self.scale),
            *([f"upgrade {self.upgrade} with a surge of {self.surge:,}"] if self.upgrade else []),
            *(["rebalance"] if self.rebalance else []),
            *([f"count how many more of {self.fit} fit"] if self.fit else []),
        ]
