"""Lets the cluster come to rest, makes the change, lets it come to rest again, and tells the difference."""

import gc
from collections import Counter
from collections.abc import Iterator

from scheduler_core.advice.diagnosis.simulated import why_pending
from scheduler_core.advice.scope.scope import WHOLE_CLUSTER, Scope
from scheduler_core.advice.spread import spread_changes, spreads_of
from scheduler_core.advice.what_if import problems
from scheduler_core.advice.what_if.changes import Changes
from scheduler_core.advice.what_if.digest import verdict
from scheduler_core.advice.what_if.forecast import Forecast, Trouble
from scheduler_core.advice.what_if.missing_kinds import missing_kinds
from scheduler_core.advice.what_if.rebalance import rebalance
from scheduler_core.advice.what_if.room import count_room
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.advice.what_if.tracking import PodTracker, TrackedPod
from scheduler_core.advice.what_if.upgrade import RollingUpgrade, least_surge
from scheduler_core.advice.words import some
from scheduler_core.files.dump import Dump
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.pace import Pace, unhurried
from scheduler_core.simulation.simulation import Simulation


def simulate(
    cluster: Dump,
    policy: Policy,
    scenario: Scenario,
    now: float,
    manifest: Dump | None = None,
    pace: Pace = unhurried,
    scope: Scope = WHOLE_CLUSTER,
) -> Forecast:
    """Changes nothing in `cluster`. The scenario may name only the workloads in `scope`."""
    scenario.check(has_manifest=manifest is not None)

    def surge_needed_from(surge: int) -> int | None:
        gc.collect()  # A simulation's parts refer to each other, so the last one is still in memory.
        simulation = Simulation(cluster.objects, policy, now, pace, cluster.kinds)
        simulation.settle("Placing the pods that fit already")
        (changes := Changes(simulation, cluster)).make(scenario, manifest, scope)
        simulation.settle("Placing pods")
        return RollingUpgrade(simulation, changes, scenario.upgrade, surge).run_with_more_surge()

    forecast = _forecast(cluster, policy, scenario, now, manifest, pace, scope)
    if (upgrade := forecast.upgrade) and upgrade.least_surge is not None:
        upgrade.least_surge = least_surge(upgrade, surge_needed_from)
    forecast.verdict = verdict(forecast, asks_only_room=manifest is None and scenario == Scenario(fit=scenario.fit))
    return forecast


def _forecast(
    cluster: Dump, policy: Policy, scenario: Scenario, now: float, manifest: Dump | None, pace: Pace, scope: Scope
) -> Forecast:
    """All but the verdict and an upgrade's least surge, which is None here only if there is none to look for."""
    simulation = Simulation(cluster.objects, policy, now, pace, cluster.kinds)
    waiting = [pod for pod in cluster.pods if pod.pending]
    simulation.settle("Placing the pods that fit already")
    placed_anyway = sum(bool(simulation.node_of(pod)) for pod in waiting)
    spreads = spreads_of(simulation.cluster, pace)
    not_created, stalled = problems.not_created(simulation), problems.stalled(simulation)
    tracker, changes = PodTracker(simulation), Changes(simulation, cluster)
    pending_before = Counter(map(_workload_or_pod, tracker.needing_nodes.values()))

    changes.make(scenario, manifest, scope)
    simulation.settle("Placing pods")
    upgrade = RollingUpgrade(simulation, changes, scenario.upgrade, scenario.surge) if scenario.upgrade else None
    if upgrade:
        upgrade.run()
        if not upgrade.result.stalls_on or upgrade.more_nodes_may_help():
            upgrade.result.least_surge = upgrade.result.surge
    moves = rebalance(simulation, changes, tracker) if scenario.rebalance else None

    nodes = [(tracked, simulation.node_of(tracked.pod)) for tracked in tracker.needing_nodes.values()]
    unplaced = [tracked for tracked, node in nodes if not node]
    reasons = why_pending(simulation, (tracked.pod for tracked in unplaced))
    forecast = Forecast(
        placed=[tracked.outcome(node) for tracked, node in nodes if node],
        pending=[tracked.outcome("", *why) for tracked, why in zip(unplaced, reasons, strict=True)],
        lost=problems.lost(simulation, tracker),
        preempted=tracker.preempted,
        spread=spread_changes(spreads, spreads_of(simulation.cluster, pace)),
        room=None,
        notes=[*_notes(simulation, placed_anyway, changes, nodes), *changes.notes],
        not_created=changes.refused
        + problems.mark_existing(problems.not_created(simulation), not_created, changes.rolled),
        stalled=problems.mark_existing(problems.stalled(simulation, changes.rolled), stalled, changes.rolled),
        blocked=problems.blocked(simulation, changes, tracker),
        skipped=changes.skipped,
        upgrade=upgrade.result if upgrade else None,
        moves=moves,
    )
    forecast.workloads = tracker.workload_outcomes(changes.grown)
    counted: list[Pod] = []
    if scenario.fit:  # Last, since it fills the cluster.
        tracker.stop()
        forecast.room, counted = count_room(simulation, scenario.fit, scope, pace)
    forecast.notes += policy.extenders_not_asked([*(tracked.pod for tracked, _ in nodes), *counted])
    forecast.incomplete = missing_kinds(simulation, changes, tracker, counted)
    forecast.adds = _troubles(forecast, more_pending=bool(Counter(map(_workload_or_pod, unplaced)) - pending_before))
    return forecast


def _workload_or_pod(tracked: TrackedPod) -> WorkloadRef:
    return tracked.workload or WorkloadRef.of(tracked.pod)


def _troubles(forecast: Forecast, more_pending: bool) -> list[Trouble]:
    """Those that the change adds. A rollout that swaps pending pods for as many others adds none of those."""
    found = {
        Trouble.BLOCKED: forecast.blocked,
        Trouble.NOT_CREATED: not all(problem.existing for problem in forecast.not_created),
        Trouble.STALLED: not all(problem.existing for problem in forecast.stalled),
        Trouble.PENDING: more_pending,
        Trouble.LOST: forecast.lost,
        Trouble.PREEMPTED: forecast.preempted,
        Trouble.SKIPPED: forecast.skipped,
        Trouble.INCOMPLETE: forecast.incomplete,
    }
    return [trouble for trouble, present in found.items() if present]


def _notes(
    simulation: Simulation, placed_anyway: int, changes: Changes, nodes: list[tuple[TrackedPod, str]]
) -> Iterator[str]:
    if placed_anyway:
        yield f"Of the pending pods, {placed_anyway:,} fit without the change, and were placed before it."
    held = {pod.uid for pod, _ in changes.blocked_pods}
    evicted = [pod for pod in changes.drained_pods if pod.uid not in held and not pod.finished]
    if with_data := [f"{pod.key} ({', '.join(pod.spec.empty_dirs)})" for pod in evicted if pod.spec.empty_dirs]:
        yield f"The data in these emptyDir volumes is lost, so kubectl needs --delete-emptydir-data: {some(with_data)}."
    if guarded := [f"{pod.key} ({guard})" for pod in evicted if (guard := pod.eviction_guard)]:
        yield f"`kubectl drain` evicts these pods, but an autoscaler would leave their nodes alone: {some(guarded)}."
    cordoned = {node.name for node in simulation.world.all(Node) if node.spec.unschedulable}
    drained = {pod.spec.node_name for pod in changes.drained_pods} & cordoned
    if back := [f"{one.pod.namespace}/{one.name} on {node}" for one, node in nodes if node in drained]:
        yield f"These pods name a drained node or tolerate its cordon, and come back to it: {some(back)}."
