"""Says why a node cannot allocate a pod's claims: which request fails, and what rules out how many devices."""

from collections import Counter
from collections.abc import Iterable

from scheduler_core.cluster.slices import finish
from scheduler_core.objects.devices import ALL, ResourceClaim
from scheduler_core.plugins.devices.allocator import AllocationProblem, Unsolved, allocate
from scheduler_core.plugins.devices.availability import Availability
from scheduler_core.plugins.devices.node_groups import NodeDevice
from scheduler_core.plugins.devices.suitability import Obstacle, RuledOut, attribute_of, is_selected

MOST_NAMED = 3
LONGEST_SELECTOR = 120
BLAME_STEPS = 200


def why_not_allocated(availability: Availability, labels: list[str], row: int) -> str:
    """`labels` name the claims."""
    reach = availability.reach_of(row)
    devices = availability.devices_of(reach)
    problem = availability.problem_of(reach, devices)
    for alternatives in availability.requirements.requests:
        free = {number: sum(each.ruled_out[number] is None for each in devices) for number in alternatives}
        if not any(0 < problem.counts[number] <= free[number] for number in alternatives):
            label = labels[availability.requirements.alternatives[alternatives[0]].claim]
            return f"{label}: " + "; ".join(_shortfall(availability, number, devices, row) for number in alternatives)
    constraints = len(availability.constraints)
    if any(availability.faults) and not isinstance(_solve(availability, problem, constraints), Unsolved):
        return (
            f"{' and '.join(labels)}: enough devices are free, but kube-scheduler misses them, since it counts the "
            "hardware of a device that a taint or a constraint rules out as being in use"
        )
    blame = availability.blames.get(problem, lambda: _blame(availability, problem))
    if blame is None:
        needs = "each request has enough free devices, but not all together"
        if problem.counters and not isinstance(_solve(availability, _without_counters(problem)), Unsolved):
            needs = "enough devices are free, but they are parts of the same hardware and cannot be used together"
        return f"{' and '.join(labels)}: {needs}{_holders(availability, devices, '. The rest are held by ')}"
    return _broken_constraint(availability, blame, devices, labels)


def _shortfall(availability: Availability, alternative: int, devices: list[NodeDevice], row: int) -> str:
    request = availability.named[alternative]
    needs = "all its matching devices" if request.spec.allocation_mode == ALL else request.spec.count
    start = f"request {request.name} needs {needs} of class {request.spec.device_class_name}"
    unfinished = [pool.id.name for pool, _ in availability.reach_of(row) if not pool.is_complete]
    if request.spec.allocation_mode == ALL and unfinished:
        return f"{start}, and the pool {unfinished[0]} is still being published"
    verdicts = [each.ruled_out[alternative] for each in devices] + availability.unconcerned_at(row, alternative)
    counts = Counter(each for each in verdicts if each is None or each.obstacle is not Obstacle.CLASS)
    if not (total := counts.total()):
        return f"{start}, and the node has none"
    free = counts.pop(None, 0)
    reasons = [
        _ruled_out(why, count, availability, (each for each in devices if each.ruled_out[alternative] == why))
        for why, count in counts.most_common(6)
        if why
    ]
    return f"{start}, {free} of {total} free" + (f" ({', '.join(reasons)})" if reasons else "")


def _ruled_out(ruled_out: RuledOut, count: int, availability: Availability, devices: Iterable[NodeDevice]) -> str:
    obstacle, subject = ruled_out
    match obstacle:
        case Obstacle.SELECTOR:
            return f"{count} ruled out by `{shortened(subject)}`"
        case Obstacle.FAILED_SELECTOR:
            return f"{count} on which a selector fails"
        case Obstacle.CAPACITY:
            return f"{count} unable to give that much {subject}"
        case Obstacle.INVALID_POOL:
            return f"{count} in the pool {subject}, which lists a device twice"
        case Obstacle.INCOMPLETE_POOL:
            return f"{count} in the pool {subject}, which is still being published"
        case Obstacle.NODE_RESOURCES:
            return f"{count} that would take the node's {subject}, which Berth cannot count"
        case Obstacle.SHARES:
            return f"{count} with too little left{_holders(availability, devices, ' beside ')}"
        case Obstacle.TAINT:
            return f"{count} tainted {subject}"
        case Obstacle.ATTRIBUTE:
            return f"{count} without the attribute {subject}, which a constraint needs"
        case Obstacle.COUNTERS:
            return f"{count} overlapping with devices in use"
    return f"{count}{_holders(availability, devices, ' held by ')}"


def _holders(availability: Availability, devices: Iterable[NodeDevice], prefix: str) -> str:
    claims = availability.inventory.cluster.store[ResourceClaim]
    keys = dict.fromkeys(holder.claim for each in devices for holder in each.usage.holders.get(each.device.name, ()))
    names = list(dict.fromkeys(name for key in keys for name in consumers_of(claims[key]) or [f"the claim {key}"]))
    return prefix + listed(names) if names else ""


def shortened(expression: str) -> str:
    text = " ".join(expression.split())
    return text if len(text) <= LONGEST_SELECTOR else f"{text[:LONGEST_SELECTOR]}…"


def consumers_of(claim: ResourceClaim) -> list[str]:
    return [f"{claim.namespace}/{consumer.name}" for consumer in claim.status.reserved_for]


def listed(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _blame(availability: Availability, problem: AllocationProblem) -> int | None:
    """The first constraint that, with those before it, leaves no allocation. None if there is none without any."""
    for kept in range(min(len(availability.constraints), 8) + 1):
        if _solve(availability, problem, kept) is Unsolved.IMPOSSIBLE:
            return kept - 1 if kept else None
    return len(availability.constraints) - 1 if availability.constraints else None


def _solve(availability: Availability, problem: AllocationProblem, constraints_kept: int = 0) -> object:
    requirements = availability.requirements
    alternatives = tuple(
        each._replace(constraints=tuple(number for number in each.constraints if number < constraints_kept))
        for each in requirements.alternatives
    )
    return finish(allocate(requirements._replace(alternatives=alternatives), problem, BLAME_STEPS))


def _without_counters(problem: AllocationProblem) -> AllocationProblem:
    return problem._replace(devices=tuple(device._replace(counters=()) for device in problem.devices))


def _broken_constraint(
    availability: Availability, constraint: int, devices: list[NodeDevice], labels: list[str]
) -> str:
    alternatives, name = availability.requirements.alternatives, availability.attribute_of_constraint(constraint)
    bound = [number for number, each in enumerate(alternatives) if constraint in each.constraints]
    free = [each for each in devices if any(each.ruled_out[number] is None for number in bound)]
    values = Counter(attribute_of(each.pool.id.driver, each.device, name) for each in free)
    requests = listed([availability.named[number].name for number in bound])
    if availability.requirements.distinct[constraint]:
        problem = f"a different {name} each, and the {len(free)} free devices have {len(values)} between them"
    else:
        sizes = listed([str(count) for _, count in values.most_common()])
        problem = f"the same {name}, which splits the {len(free)} free devices into sets of {sizes}, none sufficient"
    selected = [each for each in devices if any(is_selected(each.ruled_out[number]) for number in bound)]
    label = labels[alternatives[bound[0]].claim] if bound else " and ".join(labels)
    return (
        f"{label}: the devices of {requests} need {problem}{_holders(availability, selected, '. Others are held by ')}"
    )
