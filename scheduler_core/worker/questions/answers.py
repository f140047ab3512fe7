"""The stored answers about a pod and a workload. The others are the structs of `scheduler_core.advice` as they are."""

import msgspec

from scheduler_core.advice.adviser import Advice
from scheduler_core.objects.events import AutoscalerEvent


class PodAdvice(msgspec.Struct):
    advice: Advice
    autoscaler: AutoscalerEvent | None = None
    events_problem: str = ""  # Why the pod's events could not be read.


class WorkloadAdvice(msgspec.Struct):
    advice: Advice
    refusal: str = ""  # Why the API server refuses its pods, where its status does not say.
