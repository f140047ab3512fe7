"""The stored answer about one pod. The others are the structs of `scheduler_core.advice` as they are."""

import msgspec

from scheduler_core.advice.adviser import Advice
from scheduler_core.objects.autoscaling import AutoscalerEvent


class PodAdvice(msgspec.Struct):
    advice: Advice
    autoscaler: AutoscalerEvent | None = None
    events_problem: str = ""  # Why the pod's events could not be read.
