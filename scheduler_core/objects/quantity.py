"""Resource quantities as whole numbers: thousandths of a core for cpu, and units for all else."""

import math
import re
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float
ResourceList = dict[str, Quantity]
Amounts = dict[str, int]

CPU, MEMORY, PODS, EPHEMERAL_STORAGE, STORAGE = "cpu", "memory", "pods", "ephemeral-storage", "storage"

# Clusters do declare "infinite" resources. The cap leaves an int64 column room to add and scale them.
LARGEST = 1 << 56
NANOS = 10**9

_BINARY = {unit: 1024**power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {unit: Fraction(1000) ** power for power, unit in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)}
_SYNTAX = re.compile(
    r"(\+?(?:\d{1,64}\.?\d{0,64}|\.\d{1,64}))(?:([KMGTPE]i|[numkMGTPE]?)|[eE]([+-]?\d{1,3}))", re.ASCII
)


def _exact(quantity: str) -> Fraction | None:
    if not (match := _SYNTAX.fullmatch(quantity)):
        return None
    number, unit, exponent = match.groups()
    return Fraction(number) * (Fraction(10) ** int(exponent) if exponent else _BINARY.get(unit) or _DECIMAL[unit])


@lru_cache(maxsize=8192)
def parse_quantity(resource: str, quantity: Quantity) -> int:
    """Rounds up, as Kubernetes does."""
    if (exact := _exact(str(quantity).strip())) is None:
        raise ValueError(f"{resource}: {quantity!r} is not a quantity such as 2, 500m or 1.5Gi")
    return min(math.ceil(exact * (1000 if resource == CPU else 1)), LARGEST)


@lru_cache(maxsize=8192)
def parse_nanos(quantity: Quantity) -> int:
    """With a sign, and in billionths, which is all the precision that Kubernetes keeps. Devices are measured so."""
    text = str(quantity)
    if (exact := _exact(text.removeprefix("-"))) is None:
        raise ValueError(f"{text[:64]!r} is not a quantity such as 2, 500m or 1.5Gi")
    return math.ceil(exact * NANOS) * (-1 if text.startswith("-") else 1)


def format_nanos(nanos: int) -> str:
    """Exactly, in the largest unit that divides it."""
    whole, rest = divmod(nanos, NANOS)
    if rest:
        return f"{nanos}n"
    units = (f"{whole // size}{unit}" for unit, size in reversed(_BINARY.items()) if whole % size == 0)
    return next(units, str(whole)) if whole % 1000 else str(whole)


def parse_amounts(resources: ResourceList) -> Amounts:
    return {resource: parse_quantity(resource, quantity) for resource, quantity in resources.items()}


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, EPHEMERAL_STORAGE, STORAGE) or resource.startswith("hugepages-")


@lru_cache(maxsize=1024)
def format_amount(resource: str, amount: int) -> str:
    """A valid quantity, short enough to read. Bytes are rounded down, so that what is said to be free is free."""
    if resource == CPU:
        return f"{amount}m" if 0 < amount < 1000 else _decimal(amount, 3)
    if is_bytes(resource):
        for unit, size in reversed(_BINARY.items()):
            if amount >= size:
                return _decimal(amount * 100 // size, 2) + unit
    return str(amount)


def format_amounts(resource: str, *amounts: int) -> list[str]:
    """For amounts that a reader will compare. Those that would be rounded to the same text get a smaller unit."""
    texts = [format_amount(resource, amount) for amount in amounts]
    for text in set(texts):
        alike = {amount for amount in amounts if format_amount(resource, amount) == text}
        if len(alike) > 1:
            units = (*reversed(_BINARY.items()), ("", 1))
            unit, size = next(
                (unit, size)
                for unit, size in units
                if size * 1024 <= min(alike) and len({amount // size for amount in alike}) == len(alike)
            )
            texts = [f"{one // size}{unit}" if one in alike else old for one, old in zip(amounts, texts, strict=True)]
    return texts


def exact_quantity(resource: str, amount: int) -> str:
    """As `format_amount`, but never rounded, for an amount that goes into an object."""
    short = format_amount(resource, amount)
    if parse_quantity(resource, short) == amount:
        return short
    return str(amount) if amount % (1 << 20) else f"{amount >> 20}Mi"


def _decimal(scaled: int, places: int) -> str:
    whole, fraction = divmod(scaled, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0").rstrip(".")


def is_extended(resource: str) -> bool:
    """Whether a device plugin or an operator, and not Kubernetes itself, defines the resource."""
    return "/" in resource and "kubernetes.io/" not in resource
