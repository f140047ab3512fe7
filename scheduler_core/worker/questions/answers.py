"""The stored answers about a pod and a workload. The others are the structs of `scheduler_core.advice` as they are."""

import msgspec

from scheduler_core.advice.adviser import Advice
from scheduler_core.advice.backlog import Backlog
from scheduler_core.objects.events import AutoscalerEvent


class PodAdvice(msgspec.Struct):
    advice: Advice
    autoscaler: AutoscalerEvent | None = None
    events_problem: str = ""  # Why the pod's events could not be read.
    safe_commands: bool = False  # Version 0.1 stored commands that could lose a pod or go to the wrong cluster.


class BacklogAdvice(Backlog):
    safe_commands: bool = False  # As in PodAdvice.


class WorkloadAdvice(msgspec.Struct):
    advice: Advice
    refusal: str = ""  # Why the API server refuses its pods, where its status does not say.
