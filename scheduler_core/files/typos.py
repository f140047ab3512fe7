"""Slips in a hand-written manifest, which `kubectl apply` would refuse and a lenient reader would drop in silence.

Berth declares few of a manifest's fields, so it cannot refuse every unknown one: only those that look like its own.
"""

import difflib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from scheduler_core.objects.choices import unknown_values

_OF_THE_POD = ("affinity", "containers", "nodeSelector", "priorityClassName", "schedulerName", "tolerations")
_HOMES = {
    **dict.fromkeys((*_OF_THE_POD, "topologySpreadConstraints"), "the pod's spec"),
    **dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), "affinity"),
    **dict.fromkeys(("requests", "limits"), "resources"),
}


def find_typos(decoded: object, document: Any, path: str = "") -> Iterator[str]:
    """Walks a document beside what was decoded from it."""
    if isinstance(decoded, tuple):
        for index, (item, written) in enumerate(zip(decoded, document, strict=True)):
            yield from find_typos(item, written, f"{path}[{index}]")
    elif isinstance(decoded, msgspec.Struct):
        fields = dict(zip(decoded.__struct_encode_fields__, decoded.__struct_fields__, strict=True))
        for key, written in document.items():
            at = f"{path}.{key}".lstrip(".")
            if key in ("annotations", "status"):
                continue
            if key in fields:
                yield from find_typos(getattr(decoded, fields[key]), written, at)
            elif key in _HOMES and not path.endswith("resources"):
                yield f"{at}: this belongs in {_HOMES[key]}; check its indentation"
            elif meant := lookalike(key, decoded.__struct_encode_fields__):
                yield f"{at}: there is no such field; did you mean {meant}?"


def find_misspelt_values(decoded: object) -> Iterator[str]:
    """A value that is like no known one is no typo: it may come from a later Kubernetes."""
    for unknown in unknown_values(decoded):
        if meant := lookalike(unknown.value, unknown.choices):
            yield f"{unknown.path}: there is no such choice as {unknown.value!r}; did you mean {meant}?"


@lru_cache(maxsize=1024)
def lookalike(word: str, known: tuple[str, ...]) -> str | None:
    spellings = {name.lower(): name for name in known}
    return next((spellings[close] for close in difflib.get_close_matches(word.lower(), spellings, 1, 0.86)), None)
