"""Whether a gang's minimum fits, and if not, why. The engine and `berth explain` both ask this."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.slices import Sliced, finish
from scheduler_core.engine.reporting.evidence import Evidence, GangEvidence
from scheduler_core.engine.reporting.gathering import gather
from scheduler_core.engine.scheduling.gangs.demand import Demand, demand_of
from scheduler_core.engine.scheduling.gangs.trial import Hold, Trial, TrialSearch
from scheduler_core.engine.scheduling.gangs.wording import command_to_free, ordinal
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.engine.scheduling.verdict import Verdict
from scheduler_core.framework.gangs import Gang
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy

INCOMPLETE = "Waiting for the other members of its gang"


@dataclass(slots=True)
class GangVerdict:
    demand: Demand
    trial: Trial | None  # None while too few members exist.
    nodes: int

    @property
    def gang(self) -> Gang:
        return self.demand.gang

    @property
    def fits(self) -> bool:
        return self.trial is not None and not self.trial.missing

    @property
    def fitting(self) -> int:
        """How many of the minimum are placed or would be."""
        return self.gang.minimum - (self.trial.missing if self.trial else self.gang.missing)

    @property
    def cause(self) -> str:
        if self.trial is None:
            return INCOMPLETE
        return self.trial.blocked.cause if self.trial.blocked else ""

    @property
    def summary(self) -> str:
        """Such as "3 of 4 members fit; the fourth needs 8 GPUs and the most free on a node is 6"."""
        return "; ".join(self._clauses())

    @property
    def message(self) -> str:
        """For the status of every waiting member."""
        count, *detail = self._clauses()
        if self.trial is None:
            first = [f"0/{self.nodes} nodes are available: too few members of the pod's gang exist."]
        else:
            first = [self.trial.blocked.message] if self.trial.blocked else []
        return " ".join([*first, f"gang {self.gang.name}: {count}.", *(f"{d[0].upper()}{d[1:]}." for d in detail)])

    def evidence(self, broken: bool = False, keeps_room: bool = False) -> GangEvidence:
        gang, blocked = self.gang, self.trial.blocked if self.trial else None
        return GangEvidence(
            name=gang.name,
            minimum=gang.minimum,
            placed=gang.minimum - gang.missing,
            fitting=self.fitting,
            summary=self.summary,
            blocked=blocked.pod.name if blocked else "",
            keeps_room=keeps_room,
            free_command=command_to_free(gang) if broken else "",
        )

    def _clauses(self) -> list[str]:
        minimum = self.gang.minimum
        if self.trial is None:
            shortfall = self.demand.shortfall_of_pods
            roles = ", ".join(f"{count} of role {role}" for role, count in shortfall.by_role.items())
            return [
                f"{minimum - shortfall.missing} of {minimum} members exist",
                *([f"it lacks {roles}"] if roles else []),
            ]
        count = f"{self.fitting} of {minimum} members fit"
        blocked = self.trial.blocked
        return [count, f"the {ordinal(self.fitting + 1)} {blocked.needs}"] if blocked else [count]


def try_gang(
    gang: Gang,
    pods: Iterable[Pod],
    policy: Policy,
    cluster: Cluster,
    evidence: Callable[[Verdict], Evidence],
    hold: Hold | None = None,
) -> Sliced[GangVerdict]:
    """If the gang fits, its members are left reserved."""
    demand = yield from demand_of(gang, pods, policy, cluster)
    trial = None
    if not demand.shortfall_of_pods.missing:
        trial = yield from TrialSearch(demand, cluster, evidence, hold).run()
    return GangVerdict(demand, trial, cluster.nodes.count)


@contextmanager
def beside_those_that_fit(trial: Trial, policy: Policy, cluster: Cluster) -> Iterator[None]:
    """The cluster as the member that did not fit found it."""
    with cluster.transaction():
        for pod, row, _ in trial.placed:
            reserve(pod, row, policy.profile_for(pod), cluster)
        yield


def judge_gang(pod: Pod, policy: Policy, cluster: Cluster, beside: Iterable[Pod] = ()) -> GangVerdict | None:
    """None for a pod that is placed by itself. It changes nothing, and takes as long as a cycle for each member.

    The pod, and the pending pods of `beside`, stand in for the cluster's own versions of them, if it has any.
    """
    if policy.gang_of(pod, cluster) is None:
        return None
    with cluster.transaction():
        given = {each.uid: each for each in (pod, *beside)}
        for each in given.values():
            if cluster.pods.get(each.uid) is not each:
                cluster.apply(each)
        gang = policy.gang_of(pod, cluster)
        if gang is None or not gang.missing:
            return None
        return finish(try_gang(gang, (gang.members.waiting | given).values(), policy, cluster, gather))
