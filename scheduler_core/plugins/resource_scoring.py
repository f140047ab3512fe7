"""What the two plugins that score resources share."""

from typing import Annotated

import msgspec

from scheduler_core.framework.arguments import Percent, Settings
from scheduler_core.objects.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Amounts


class WeightedResource(Settings):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    weight: Percent = 1

    def __post_init__(self) -> None:
        self.weight = self.weight or 1


DEFAULT_RESOURCES = (WeightedResource(name=CPU), WeightedResource(name=MEMORY))

WeightedRequests = tuple[tuple[str, int, int], ...]  # Resource, weight and the pod's amount.


def weighted_requests(resources: tuple[WeightedResource, ...], requests: Amounts) -> WeightedRequests:
    """A device that the pod does not ask for is left out, or pods would be drawn to nodes with idle GPUs."""
    return tuple(
        (resource.name, resource.weight, amount)
        for resource in resources or DEFAULT_RESOURCES
        if ((amount := requests.get(resource.name, 0)) and resource.name != PODS)
        or resource.name in (CPU, MEMORY, EPHEMERAL_STORAGE)
    )
