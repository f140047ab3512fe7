"""Objects that gather pods without making them: namespaces, Services and disruption budgets."""

from datetime import datetime

import msgspec

from scheduler_core.objects.base import Labels, Model, Object
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.workloads import CountOrPercent

NAME_LABEL = "kubernetes.io/metadata.name"  # Every namespace has it.


class Namespace(Object):
    plural = "namespaces"
    namespaced = False


class ServiceSpec(Model, gc=False):
    selector: Labels = {}


class Service(Object):
    plural = "services"

    spec: ServiceSpec = msgspec.field(default_factory=ServiceSpec)


class BudgetSpec(Model, gc=False):
    selector: LabelSelector | None = None
    min_available: CountOrPercent | None = None
    max_unavailable: CountOrPercent | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class BudgetStatus(Model, gc=False):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, datetime | None] = {}
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0


class PodDisruptionBudget(Object):
    api_version = "policy/v1"
    plural = "poddisruptionbudgets"

    spec: BudgetSpec = msgspec.field(default_factory=BudgetSpec)
    status: BudgetStatus = msgspec.field(default_factory=BudgetStatus)
