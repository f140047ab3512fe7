"""Which ResourceClaims are reserved for each pod, and so which devices its end would free."""

from collections import Counter
from collections.abc import Set

from scheduler_core.cluster.store import Store
from scheduler_core.objects.base import Object
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.quantity import Amounts


class ClaimReservations:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.by_pod: dict[str, dict[str, None]] = {}  # By UID, the keys of its claims.
        self.left: dict[str, int] = {}  # By UID, the row of each pod that has left its node and still has claims.

    def update(self, old: Object | None, new: Object | None) -> list[int]:
        """Returns the rows of the pods that had left their nodes, and now have no claim either."""
        before, after = (
            [consumer.uid for consumer in claim.status.reserved_for] if isinstance(claim, ResourceClaim) else []
            for claim in (old, new)
        )
        if before == after or (claim := new or old) is None:
            return []
        rows = []
        for uid in set(before).difference(after):
            del self.by_pod[uid][claim.key]
            if not self.by_pod[uid]:
                del self.by_pod[uid]
                rows += [self.left.pop(uid)] if uid in self.left else []
        for uid in after:
            self.by_pod.setdefault(uid, {})[claim.key] = None
        return rows

    def pod_changed(self, uid: str, row: int, sign: int) -> None:
        if sign > 0:
            self.left.pop(uid, None)
        else:
            self.left[uid] = row

    def of(self, uid: str) -> list[ResourceClaim]:
        return [self._store[ResourceClaim][key] for key in self.by_pod.get(uid, ())]

    def devices_of(self, uid: str) -> Amounts:
        """By each class's quota name. A claim that pods share counts only for the first of them."""
        counts: Counter[str] = Counter()
        for claim in self.of(uid):
            if claim.status.reserved_for[0].uid == uid:
                counts.update(claim.allocated_by_class)
        return counts

    def freed_by(self, uids: Set[str]) -> set[str]:
        """The keys of the claims that only these pods use."""
        claims = (claim for uid in uids for claim in self.of(uid))
        return {claim.key for claim in claims if all(each.uid in uids for each in claim.status.reserved_for)}
