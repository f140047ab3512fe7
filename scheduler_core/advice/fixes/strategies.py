"""Edits that let a stalled rollout stop old pods sooner."""

from msgspec.structs import replace

from scheduler_core.advice.fixes.plans import StrategyEdit
from scheduler_core.advice.fixes.trial import TrialOutcome
from scheduler_core.framework.fixes.edits import Cost
from scheduler_core.objects.workloads import DaemonSet, Deployment, RollingUpdate, Strategy, replicas_of
from scheduler_core.simulation.controllers.deployments import rollout_bounds

_DOWNTIME = "In this and later rollouts, every old pod stops before a new one is ready, so none serves meanwhile."


def strategies_for(outcome: TrialOutcome) -> list[StrategyEdit]:
    """For the rollout that a trial has left stalled, if any. The gentlest edit is first."""
    if (workload := outcome.stalled) is None:
        return []
    if isinstance(workload, DaemonSet):
        strategy = workload.spec.update_strategy
        surges = strategy.type == "RollingUpdate" and strategy.rolling_update.max_surge not in (None, 0, "0%")
        return [_without_surge(workload)] if surges else []
    if workload.spec.strategy.type == "Recreate":
        return []
    replicas = replicas_of(workload)
    # Pods without a node count against maxUnavailable, so a value up to their number stops no old pod.
    # Where that leaves none running, Recreate is surer: no new pod is refused while an old one is still there.
    down = max(rollout_bounds(workload, replicas)[1] + 1, min(replicas - outcome.placed + 1, replicas - 1))
    counts = [down, *(count for count in (2 * down, 4 * down) if count < replicas)] if down <= replicas else []
    return [*(_max_unavailable(workload, count) for count in counts), _recreate(workload)]


def _max_unavailable(deployment: Deployment, count: int) -> StrategyEdit:
    replicas, strategy = replicas_of(deployment), deployment.spec.strategy
    if count < replicas:
        gives_up = f"In this and later rollouts, {count} of its {replicas} pods may be down at a time."
    else:
        gives_up = _DOWNTIME
    return StrategyEdit(
        slot="strategy",
        cost=Cost.ROLLOUT_STRATEGY if count < replicas else Cost.DOWNTIME,
        summary=f"set maxUnavailable to {count} in the strategy of Deployment {deployment.name}",
        gives_up=gives_up,
        strategy=replace(strategy, rolling_update=replace(strategy.rolling_update, max_unavailable=count)),
        patch={"strategy": {"rollingUpdate": {"maxUnavailable": count}}},
    )


def _recreate(deployment: Deployment) -> StrategyEdit:
    return StrategyEdit(
        slot="strategy",
        cost=Cost.DOWNTIME,
        summary=f"change the strategy of Deployment {deployment.name} to Recreate",
        gives_up=_DOWNTIME,
        strategy=Strategy(type="Recreate"),
        patch={"strategy": {"type": "Recreate", "rollingUpdate": None}},
    )


def _without_surge(daemon_set: DaemonSet) -> StrategyEdit:
    return StrategyEdit(
        slot="strategy",
        cost=Cost.ROLLOUT_STRATEGY,
        summary=f"set maxSurge to 0 and maxUnavailable to 1 in the update strategy of DaemonSet {daemon_set.name}",
        gives_up="In this and later rollouts, one node at a time is without its pod for a moment.",
        strategy=Strategy(rolling_update=RollingUpdate(max_surge=0, max_unavailable=1)),
        patch={"updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}},
    )
