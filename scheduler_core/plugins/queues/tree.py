"""The queues as a policy gives them, checked and linked into a tree."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec

from scheduler_core.framework.arguments import ArgumentError, Settings
from scheduler_core.objects.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    PODS,
    Amounts,
    ResourceList,
    format_amounts,
    parse_quantity,
)
from scheduler_core.objects.selectors import EVERYTHING, LabelSelector, Selector, compile_selector
from scheduler_core.spelling import with_suggestion

DEFAULT = "default"
MOST_QUEUES = 10_000
MOST_LEVELS = 16
NATIVE_RESOURCES = (CPU, MEMORY, PODS, EPHEMERAL_STORAGE)
_NAMESPACE_PATTERN = re.compile(r"[-a-z0-9*?]{1,63}")

QueueName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?\Z")]


class QueueSpec(Settings):
    name: QueueName
    parent: str = ""
    namespaces: tuple[str, ...] = ()
    pod_selector: LabelSelector | None = None
    weight: Annotated[float, msgspec.Meta(ge=0.001, le=1_000_000)] = 1
    guarantee: ResourceList = {}
    limit: ResourceList = {}


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    parent: str = ""
    weight: float = 1
    guarantee: tuple[tuple[str, int], ...] = ()
    limit: tuple[tuple[str, int], ...] = ()
    namespaces: tuple[str, ...] = ()
    selector: Selector = EVERYTHING


class QueueTree:
    """Raises ArgumentError, with the path of the field at fault."""

    def __init__(self, specs: tuple[QueueSpec, ...]) -> None:
        if len(specs) > MOST_QUEUES:
            raise ArgumentError("queues", f"there may be at most {MOST_QUEUES:,} queues")
        self._paths: dict[str, str] = {}
        by_name: dict[str, Queue] = {}
        for position, spec in enumerate(specs):
            if spec.name in by_name:
                raise ArgumentError(f"queues[{position}].name", f"two queues are named {spec.name}")
            self._paths[spec.name] = path = f"queues[{position}]"
            by_name[spec.name] = _queue(spec, path)
        by_name.setdefault(DEFAULT, Queue(DEFAULT))
        self.queues = by_name  # In the policy's order, which is the order of matching.
        levels = {name: self._level(queue) for name, queue in by_name.items()}
        self.parents_first = sorted(by_name.values(), key=lambda queue: levels[queue.name])
        self._check_guarantees()
        self._named: dict[str, list[int]] = {}
        self._patterns: dict[str, list[tuple[str, int]]] = {}  # By what precedes the first wildcard.
        self._in_order = list(by_name.values())
        for position, queue in enumerate(self._in_order):
            for namespace in queue.namespaces:
                if _is_pattern(namespace):
                    self._patterns.setdefault(re.split("[*?]", namespace)[0], []).append((namespace, position))
                else:
                    self._named.setdefault(namespace, []).append(position)

    def matching(self, namespace: str) -> list[Queue]:
        """In the policy's order. A pod belongs to the first whose selector it matches, and the last matches any."""
        patterns = (each for end in range(len(namespace) + 1) for each in self._patterns.get(namespace[:end], ()))
        positions = {position for pattern, position in patterns if fnmatchcase(namespace, pattern)}
        found = [self._in_order[position] for position in sorted(positions.union(self._named.get(namespace, ())))]
        for count, queue in enumerate(found, 1):
            if queue.selector == EVERYTHING:
                return found[:count]
        return [*found, Queue(DEFAULT)]

    def shadowed(self) -> Iterator[tuple[Queue, Queue]]:
        """Each queue all of whose namespaces go to earlier queues, with one of those."""
        for queue in self._in_order:
            if queue.namespaces and queue.name != DEFAULT and not any(map(_is_pattern, queue.namespaces)):
                matching = list(map(self.matching, queue.namespaces))
                if not any(queue in each for each in matching):
                    yield queue, matching[0][-1]

    def _level(self, queue: Queue) -> int:
        chain = [queue.name]
        while queue.parent:
            where = f"{self._paths[queue.name]}.parent"
            if queue.parent not in self.queues:
                problem = f"there is no queue named {queue.parent!r}"
                raise ArgumentError(where, with_suggestion(problem, queue.parent, self.queues))
            if queue.parent in chain:
                cycle = " → ".join([*chain[chain.index(queue.parent) :], queue.parent])
                raise ArgumentError(where, f"the parents form a cycle: {cycle}")
            if len(chain) == MOST_LEVELS:
                raise ArgumentError(where, f"the tree may have at most {MOST_LEVELS} levels")
            chain.append(queue.parent)
            queue = self.queues[queue.parent]
        return len(chain)

    def _check_guarantees(self) -> None:
        """Where a queue guarantees none of a resource, its children's guarantees count against its ancestors."""
        promised: dict[str, Counter[str]] = {name: Counter() for name in self.queues}
        for queue in self.queues.values():
            for resource, amount in queue.guarantee:
                where = f"{self._paths[queue.name]}.guarantee.{resource}"
                if amount > (limit := dict(queue.limit).get(resource, amount)):
                    given, most = format_amounts(resource, amount, limit)
                    raise ArgumentError(where, f"{given} is more than the queue's own limit of {most}")
                above = self.queues.get(queue.parent)
                while above:
                    promised[above.name][resource] += amount
                    total, guarantee = promised[above.name][resource], dict(above.guarantee)
                    kind = "guarantee" if resource in guarantee else "limit"
                    if total > (bound := (dict(above.limit) | guarantee).get(resource, total)):
                        given, most = format_amounts(resource, total, bound)
                        problem = f"the guarantees under {above.name} come to {given}, more than its {kind} of {most}"
                        raise ArgumentError(where, problem)
                    above = None if resource in guarantee else self.queues.get(above.parent)


def _is_pattern(namespace: str) -> bool:
    return "*" in namespace or "?" in namespace


def _queue(spec: QueueSpec, path: str) -> Queue:
    for position, namespace in enumerate(spec.namespaces):
        if not _NAMESPACE_PATTERN.fullmatch(namespace):
            problem = f"{namespace!r} is neither a namespace's name nor a pattern such as team-*"
            raise ArgumentError(f"{path}.namespaces[{position}]", problem)
    selector = EVERYTHING if spec.pod_selector is None else compile_selector(spec.pod_selector)
    for requirement in selector.requirements:
        if problem := requirement.problem():
            raise ArgumentError(f"{path}.podSelector", problem)
    guarantee = _amounts(spec.guarantee, f"{path}.guarantee")
    return Queue(
        name=spec.name,
        parent=spec.parent,
        weight=spec.weight,
        guarantee=tuple(guarantee.items()),
        limit=tuple(_amounts(spec.limit, f"{path}.limit").items()),
        namespaces=spec.namespaces or (() if spec.pod_selector is None else ("*",)),
        selector=selector,
    )


def _amounts(resources: ResourceList, path: str) -> Amounts:
    amounts = {}
    for resource, quantity in resources.items():
        # No pod could request it, so a limit on it would hold nothing and say nothing.
        is_valid = resource in NATIVE_RESOURCES or "/" in resource or resource.startswith("hugepages-")
        if not is_valid or resource.startswith(("requests.", "limits.")):
            problem = f"{resource!r} is not a resource that pods request, such as cpu, memory or nvidia.com/gpu"
            raise ArgumentError(f"{path}.{resource}", problem)
        try:
            amounts[resource] = parse_quantity(resource, quantity)
        except ValueError as error:
            raise ArgumentError(f"{path}.{resource}", str(error).removeprefix(f"{resource}: ")) from None
    return amounts
