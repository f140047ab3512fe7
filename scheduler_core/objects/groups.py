"""Objects that gather pods: namespaces, Services, controllers and disruption budgets."""

from datetime import datetime

import msgspec

from scheduler_core.objects.base import Labels, Model, Object
from scheduler_core.objects.selectors import LabelSelector


class Namespace(Object):
    plural = "namespaces"
    namespaced = False


class SelectsByLabels(Model, gc=False):
    selector: Labels = {}


class SelectsBySelector(Model, gc=False):
    selector: LabelSelector | None = None


class Service(Object):
    plural = "services"

    spec: SelectsByLabels = msgspec.field(default_factory=SelectsByLabels)


class ReplicationController(Object):
    plural = "replicationcontrollers"

    spec: SelectsByLabels = msgspec.field(default_factory=SelectsByLabels)


class ReplicaSet(Object):
    api_version = "apps/v1"
    plural = "replicasets"

    spec: SelectsBySelector = msgspec.field(default_factory=SelectsBySelector)


class StatefulSet(Object):
    api_version = "apps/v1"
    plural = "statefulsets"

    spec: SelectsBySelector = msgspec.field(default_factory=SelectsBySelector)


class BudgetStatus(Model, gc=False):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, datetime | None] = {}


class PodDisruptionBudget(Object):
    api_version = "policy/v1"
    plural = "poddisruptionbudgets"

    spec: SelectsBySelector = msgspec.field(default_factory=SelectsBySelector)
    status: BudgetStatus = msgspec.field(default_factory=BudgetStatus)
