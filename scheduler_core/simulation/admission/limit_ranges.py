"""A LimitRange gives containers their default requests and limits, and bounds containers, pods and claims."""

from collections.abc import Iterator
from fractions import Fraction

from msgspec.structs import replace

from scheduler_core.objects.admission import Limit, LimitRange
from scheduler_core.objects.pod_parts import Container, PodSpec, Resources
from scheduler_core.objects.quantity import CPU, Amounts, format_amounts, parse_amounts, parse_quantity
from scheduler_core.objects.requests import total_requests
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.simulation.admission.defaults import with_containers
from scheduler_core.simulation.admission.errors import Forbidden


def with_defaults(spec: PodSpec, limit_range: LimitRange) -> PodSpec:
    """A LimitRange has defaults of its own: `max` is the default limit, and that or else `min` the default request."""
    defaults = Resources()
    for limit in limit_range.spec.limits:
        if limit.type == "Container":
            defaults.limits = defaults.limits | limit.max | limit.default
            defaults.requests = defaults.requests | limit.min | limit.max | limit.default | limit.default_request

    def complete(container: Container) -> Container:
        given = container.resources
        resources = Resources(requests=defaults.requests | given.requests, limits=defaults.limits | given.limits)
        return replace(container, resources=resources)

    return with_containers(spec, complete)


def total_limits(spec: PodSpec) -> Amounts:
    """A pod's limits add up as its requests do, but overhead raises only those that are set."""
    as_requests = with_containers(spec, lambda one: replace(one, resources=Resources(requests=one.resources.limits)))
    own = spec.resources and Resources(requests=spec.resources.limits)
    limits = total_requests(replace(as_requests, resources=own, overhead={}), None, {})
    overhead = parse_amounts(spec.overhead)
    return {resource: amount + overhead.get(resource, 0) for resource, amount in limits.items()}


def check_pod(spec: PodSpec, limit_range: LimitRange) -> None:
    breaches: list[str] = []
    for limit in limit_range.spec.limits:
        if limit.type == "Pod":
            breaches += _breaches(limit, total_requests(replace(spec, overhead={}), None, {}), total_limits(spec))
        elif limit.type == "Container":
            for resources in (container.resources for container in (*spec.init_containers, *spec.containers)):
                breaches += _breaches(limit, parse_amounts(resources.requests), parse_amounts(resources.limits))
    _refuse(limit_range, breaches)


def check_claim(claim: PersistentVolumeClaim, limit_range: LimitRange) -> None:
    size = parse_amounts(claim.spec.resources.requests)
    limits = (limit for limit in limit_range.spec.limits if limit.type == "PersistentVolumeClaim")
    _refuse(limit_range, [breach for limit in limits for breach in _breaches(limit, size, size)])


def _refuse(limit_range: LimitRange, breaches: list[str]) -> None:
    if breaches:
        raise Forbidden(f"LimitRange {limit_range.name}: {'; '.join(dict.fromkeys(breaches))}")


def _breaches(limit: Limit, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for resource, least in parse_amounts(limit.min).items():
        rule = f"minimum {resource} usage per {limit.type} is {limit.min[resource]}"
        if resource not in requests:
            yield f"{rule}, but no request is specified"
        elif requests[resource] < least:
            yield f"{rule}, but request is {format_amounts(resource, requests[resource], least)[0]}"
    for resource, most in parse_amounts(limit.max).items():
        rule = f"maximum {resource} usage per {limit.type} is {limit.max[resource]}"
        if resource not in limits:
            yield f"{rule}, but no limit is specified"
        elif limits[resource] > most:
            field = "request" if limit.type == "PersistentVolumeClaim" else "limit"
            yield f"{rule}, but {field} is {format_amounts(resource, limits[resource], most)[0]}"
    for resource, most_ratio in limit.max_limit_request_ratio.items():
        rule = f"{resource} max limit to request ratio per {limit.type} is {most_ratio}"
        if not (requests.get(resource) and limits.get(resource)):
            yield f"{rule}, but no {'limit' if requests.get(resource) else 'request'} is specified"
        elif (ratio := Fraction(limits[resource], requests[resource])) * 1000 > parse_quantity(CPU, most_ratio):
            yield f"{rule}, but provided ratio is {float(ratio):g}"
