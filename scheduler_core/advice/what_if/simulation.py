"""Lets the cluster come to rest, makes the change, lets it come to rest again, and tells the difference."""

from itertools import islice

from scheduler_core.advice.copies import create_copy
from scheduler_core.advice.machines import is_daemon
from scheduler_core.advice.pace import Pace, unhurried
from scheduler_core.advice.rehearsal import Simulation, serving
from scheduler_core.advice.spread import spread_changes, spreads_of
from scheduler_core.advice.what_if.changes import Changes
from scheduler_core.advice.what_if.controllers import Controllers
from scheduler_core.advice.what_if.forecast import Forecast, Room
from scheduler_core.advice.what_if.naming import find_workload
from scheduler_core.advice.what_if.scenario import MOST_COUNTED, Scenario
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod import Pod
from scheduler_core.policy.policy import Policy


def simulate(
    objects: list[Object],
    policy: Policy,
    scenario: Scenario,
    now: float,
    manifest: Dump | None = None,
    pace: Pace = unhurried,
) -> Forecast:
    """Changes none of `objects`. Pods of other schedulers are placed as stock kube-scheduler would place them."""
    scenario.check(has_manifest=manifest is not None)
    specs = [obj.spec for obj in (*objects, *(manifest.objects if manifest else ())) if type(obj) is Pod]
    specs += [workload.manifest.spec.template.spec for workload in (manifest.workloads if manifest else ())]
    rehearsal = Simulation(objects, serving(policy, {spec.scheduler_name for spec in specs}), now, pace)

    waiting = rehearsal.cluster.pending_pods()
    rehearsal.settle("Placing the pods that fit already")
    before = spreads_of(rehearsal.cluster, pace)
    controllers = Controllers(rehearsal, pace)
    changes = Changes(rehearsal, controllers)
    if placed_anyway := sum(bool(rehearsal.node_of(pod)) for pod in waiting):
        changes.notes.append(
            f"Of the pending pods, {placed_anyway:,} fit without the change, and were placed before it."
        )
    changes.make(scenario, manifest)
    rehearsal.settle("Placing pods")

    nodes = [(seeker, rehearsal.node_of(seeker.pod)) for seeker in controllers.seekers.values()]
    unplaced = [seeker for seeker, node in nodes if not node]
    refusals = zip(unplaced, rehearsal.refusals(seeker.pod for seeker in unplaced), strict=True)
    return Forecast(
        placed=[seeker.fate(node=node) for seeker, node in nodes if node],
        pending=[seeker.fate(cause=cause, message=message) for seeker, (cause, message) in refusals],
        lost=controllers.lost,
        preempted=controllers.victims,
        spread=spread_changes(before, spreads_of(rehearsal.cluster, pace)),
        notes=changes.notes,
        room=_room(scenario.fit, rehearsal, changes, pace) if scenario.fit else None,  # Last: it fills the cluster.
    )


def _room(wanted: str, rehearsal: Simulation, changes: Changes, pace: Pace) -> Room:
    """Adds copies one at a time until one is refused. None of them may evict anyone."""
    ref, pods = find_workload(rehearsal.cluster, wanted, or_pod=True)
    if is_daemon(model := pods[-1]):
        raise BadInput(f"{ref} belongs to its node, so no more of it can fit elsewhere.")
    rehearsal.scheduler.pause(binding=False, preemption=True)
    nodes: list[str] = []
    for name in islice(changes.replica_names(model), MOST_COUNTED):
        copy = create_copy(rehearsal.world, model, name)
        rehearsal.run(lambda: pace("Counting how many more fit", len(nodes) / MOST_COUNTED))
        if not (node := rehearsal.node_of(copy)):
            return Room(str(ref), len(nodes), False, len(set(nodes)), *next(rehearsal.refusals([copy])))
        nodes.append(node)
    return Room(str(ref), len(nodes), True, len(set(nodes)), "", "")
