from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from math import inf
from typing import Annotated

import msgspec

from scheduler_core.cluster.changes import ChangeKind, UseFell
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.node_infos import NodeInfos
from scheduler_core.cluster.slices import Sliced
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.codes import Code
from scheduler_core.framework.gangs import Gang
from scheduler_core.framework.hooks import Filter, Grouping, LineOrder, Plugin, PostFilter, QueueSort, VictimReview
from scheduler_core.framework.preemption import Eviction, Handle, Lack, PostFilterResult, SearchResult, VictimRule
from scheduler_core.framework.results import QueueStanding, Rejection
from scheduler_core.objects.devices import QUOTA_SUFFIX
from scheduler_core.objects.pod import SYSTEM_CRITICAL_PRIORITY, Pod
from scheduler_core.plugins.default_preemption import DefaultPreemption
from scheduler_core.plugins.queues import wording
from scheduler_core.plugins.queues.accounts import Account, Accounts, Sums, add
from scheduler_core.plugins.queues.order import CRITICAL, FairOrder
from scheduler_core.plugins.queues.rights import (
    Excess,
    QueueRequest,
    is_critical,
    keeps_room_against,
    spares_guarantees,
)
from scheduler_core.plugins.queues.tree import QueueSpec, QueueTree

KEPT = "node(s) had room kept for a queue below its guarantee"
# Whom a unit may take room from depends on every other queue's use, which no trigger could follow cheaply.
RECLAIM_AGAIN_SECONDS = 60


class Queues(QueueSort, Filter, PostFilter, VictimReview):
    """Shares the cluster between queues by weight, holds each to its limit, and lends guarantees that are idle."""

    indexes = (Accounts,)
    retry_on = (ChangeKind.POD_REMOVED,)
    is_shared = True
    goes_by_age = True
    goes_first = True  # Room that was lent is taken back before any pod of the unit's own queue is preempted.

    class Args(Settings, dict=True):
        queues: Annotated[
            tuple[QueueSpec, ...],
            msgspec.Meta(
                description="A list. Each has a name, and may have a parent, namespaces, a podSelector, a weight, "
                "a guarantee and a limit. A pod belongs to the first that matches it, or else to default."
            ),
        ] = ()

        @cached_property
        def tree(self) -> QueueTree:
            return QueueTree(self.queues)

        def check(self) -> None:
            _ = self.tree

    args: Args
    _grouping: Grouping | None = None
    _preemption = DefaultPreemption(DefaultPreemption.Args())

    def join(self, plugins: Mapping[str, Plugin]) -> None:
        for plugin in plugins.values():
            if isinstance(plugin, Grouping):
                self._grouping = plugin
            elif isinstance(plugin, DefaultPreemption):
                self._preemption = plugin

    def warnings(self) -> Iterator[str]:
        for queue, first in self.args.tree.shadowed():
            yield f"No pod can join the queue {queue.name}: {first.name} comes first, and takes the same namespace."

    def line_of(self, pod: Pod, cluster: Cluster) -> Hashable:
        return CRITICAL if is_critical(pod) else self._accounts(cluster).of(pod).name

    def new_order(self, cluster: Cluster) -> LineOrder:
        return FairOrder(partial(self._accounts, cluster), lambda pod: self._request(pod, cluster))

    def queues_of(self, pod: Pod, cluster: Cluster) -> tuple[str, ...]:
        return self._accounts(cluster).of(pod).names

    def has_fallen_enough(self, trigger: UseFell, pod: Pod, cluster: Cluster) -> bool:
        request = self._request(pod, cluster)
        if not trigger.is_limit:
            return request.guarantor is not None
        return all(excess.account.name != trigger.queue for excess in request.excesses())

    def is_below_guarantee(self, pod: Pod, cluster: Cluster) -> bool:
        return self._request(pod, cluster).guarantor is not None

    def is_owed_devices(self, pod: Pod, cluster: Cluster) -> bool:
        request = self._request(pod, cluster)
        guarantee = guarantor.queue.guarantee if (guarantor := request.guarantor) else ()
        return any(name.endswith(QUOTA_SUFFIX) and request.amounts.get(name) for name, _ in guarantee)

    def lacks(self, pod: Pod, cluster: Cluster) -> list[Lack]:
        return [] if is_critical(pod) else _lacks(self._request(pod, cluster))

    def standings(self, cluster: Cluster) -> list[QueueStanding]:
        return self._accounts(cluster).standings()

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        accounts = self._accounts(cluster)
        if not accounts.of(pod).limits or is_critical(pod):
            return
        request = QueueRequest(pod, self._grouping.gang_of(pod, cluster) if self._grouping else None, accounts)
        if excesses := list(request.excesses()):
            describe = partial(self._describe, excesses[0], request)
            yield Rejection(
                nodes=cluster.nodes.present,
                reason=f"queue {wording.limit_in_brief(excesses[0])}",
                detail=lambda row: describe(),
                whole_pod=True,
                retry_on=(_use_fell(excesses[0].account, request, is_limit=True),),
                until=cluster.now + RECLAIM_AGAIN_SECONDS if excesses[0].kept else inf,  # Its numbers are changing.
                code=Code.QUEUE_LIMIT,
                summary=describe,
            )

    def filter(self, pod: Pod, cluster: Cluster, infos: NodeInfos) -> Iterator[Rejection]:
        """A nomination keeps room only against pods of no higher priority, and a borrower's may be any."""
        if not cluster.nominator.by_uid or is_critical(pod):
            return
        accounts = self._accounts(cluster)
        own = accounts.of(pod)
        owed = {
            key for key in accounts.nominees if key.priority < pod.priority and keeps_room_against(key.account, own)
        }
        kept: dict[int, Sums] = defaultdict(lambda: defaultdict(int))
        for nominee, row in cluster.nominator.by_uid.values() if owed else ():
            if (accounts.of(nominee), nominee.priority) in owed and nominee.uid not in cluster.only_keeping_room:
                add(kept[row], nominee.requests)
        for resource, amount in pod.requests.items() if kept else ():
            nodes, free = cluster.nodes.none(), infos.free(resource)
            nodes[[row for row, sums in kept.items() if amount <= free[row] < amount + sums[resource]]] = True
            detail = f"its free {resource} is kept for nominated pods of another queue"
            yield Rejection(nodes, KEPT, partial(_same_for_each_row, detail), eviction_helps=True, lacks=resource)

    def post_filter(self, pod: Pod, handle: Handle) -> Sliced[PostFilterResult]:
        if is_critical(pod) or handle.pod_faults - {Code.QUEUE_LIMIT}:
            return PostFilterResult()
        request = self._request_of_unit(pod, handle)
        search = None
        if (guarantor := request.guarantor) is None:
            owners = (each for each in request.account.path if _could_guarantee(each, request))
            if triggers := tuple(_use_fell(each, request, is_limit=False) for each in owners):
                search = SearchResult(None, "", retry_on=triggers)
        elif pod.spec.preemption_policy != "Never":
            right = wording.right_to_reclaim(request, guarantor)
            search = yield from self._reclaim(request, guarantor, handle)
            if search and search.best:
                return PostFilterResult(f"{right[0].upper()}{right[1:]}.", search, right=right)
            request = self._request_of_unit(pod, handle)  # The cluster may have changed during the search.
        remarks = self._why_it_waits(request, handle)
        if guarantor and search:
            remarks.append(wording.no_reclaim(self._spared_gang(request, guarantor)))
        return PostFilterResult(" ".join(f"{remark}." for remark in remarks if remark), search)

    def _why_it_waits(self, request: QueueRequest, handle: Handle) -> list[str]:
        if excess := next(request.excesses(), None):
            is_said_already = request.gang and handle.pod_faults  # A gang's message quotes its first refusal in full.
            return [] if is_said_already else [self._describe(excess, request)]
        return [
            wording.position(request),
            wording.standing(request, request.accounts),
            wording.beyond_guarantee(request),
        ]

    def _spared_gang(self, request: QueueRequest, guarantor: Account) -> Gang | None:
        """A gang that borrows, and that its queue's guarantee protects because it can only be evicted whole."""
        accounts, grouping = request.accounts, self._grouping
        if grouping is None:
            return None
        for members in islice(grouping.members_of_gangs(accounts.cluster), wording.MOST_LOOKED_AT):
            if (one := next(iter(members.placed.values()), None)) and _borrows(request, guarantor, one):
                gang, pods = grouping.gang_of(one, accounts.cluster), members.placed.values()
                if gang and len(pods) <= gang.minimum and not spares_guarantees(pods, request.account, accounts):
                    return gang
        return None

    def review_victims(self, eviction: Eviction, cluster: Cluster) -> list[Pod] | None:
        preemptor, accounts = eviction.preemptors[0], self._accounts(cluster)
        if is_critical(preemptor):
            return eviction.victims
        spares = spares_guarantees(eviction.victims, accounts.of(preemptor), accounts, eviction.leaving)
        return eviction.victims if spares else None

    def _reclaim(self, request: QueueRequest, guarantor: Account, handle: Handle) -> Sliced[SearchResult | None]:
        if handle.why_not_eligible():
            return None
        cluster, args = handle.cluster, self._preemption.args
        borrows = partial(_borrows, request, guarantor)
        rule = VictimRule(
            SYSTEM_CRITICAL_PRIORITY, self._preemption.schedulers_to_evict(handle), borrows, youngest_first=True
        )
        if lacking := _lacks(request):
            # Other queues have borrowed all that a shared parent's limit allows, though nodes may have room.
            search = yield from handle.find_victims_under_limits(rule, lacking)
        else:
            search = yield from handle.find_victims(
                rule, args.min_candidate_nodes_percentage, args.min_candidate_nodes_absolute
            )
        if search.best and not self._request_of_unit(request.pod, handle).is_guaranteed_by(guarantor):
            return SearchResult(None, "", retry_at=cluster.now)  # Other pods used the guarantee during the search.
        return search._replace(retry_at=min(search.retry_at, cluster.now + RECLAIM_AGAIN_SECONDS))

    def _accounts(self, cluster: Cluster) -> Accounts:
        accounts, tree = cluster.index(Accounts), self.args.tree
        return accounts if accounts.tree is tree else accounts.under(tree)

    def _request(self, pod: Pod, cluster: Cluster) -> QueueRequest:
        return QueueRequest(
            pod, self._grouping.gang_of(pod, cluster) if self._grouping else None, self._accounts(cluster)
        )

    def _request_of_unit(self, pod: Pod, handle: Handle) -> QueueRequest:
        gang = self._grouping.gang_of(pod, handle.cluster) if self._grouping else None
        return QueueRequest(pod, gang, self._accounts(handle.cluster), handle.preemptors)

    @staticmethod
    def _describe(excess: Excess, request: QueueRequest) -> str:
        sentences = wording.at_its_limit(excess, request), wording.beyond_guarantee(request), wording.position(request)
        return ". ".join(filter(None, sentences))


def _borrows(request: QueueRequest, guarantor: Account, pod: Pod) -> bool:
    if pod.is_node_agent or pod.is_static:  # It would come back to the same node at once.
        return False
    accounts = request.accounts
    return guarantor not in accounts.of(pod).path and spares_guarantees([pod], request.account, accounts)


def _use_fell(account: Account, request: QueueRequest, is_limit: bool) -> UseFell:
    bounds = account.queue.limit if is_limit else account.queue.guarantee
    return UseFell(account.name, is_limit, tuple(request.amounts.get(resource, 0) for resource, _ in bounds))


def _could_guarantee(account: Account, request: QueueRequest) -> bool:
    """Whether the queue would be below its guarantee for the unit if it used nothing."""
    needs = [(request.amounts.get(resource, 0), amount) for resource, amount in account.queue.guarantee]
    return any(needed for needed, _ in needs) and all(needed <= amount for needed, amount in needs)


def _lacks(request: QueueRequest) -> list[Lack]:
    return [Lack(one.taken + one.needed - one.limit, _holdings(one, request.accounts)) for one in request.excesses()]


def _holdings(excess: Excess, accounts: Accounts) -> dict[str, int]:
    pods = (pod for each in excess.account.subtree() for pod in each.placed.values())
    return {pod.uid: accounts.amounts_of(pod).get(excess.resource, 0) for pod in pods}


def _same_for_each_row(detail: str, row: int) -> str:
    return detail
