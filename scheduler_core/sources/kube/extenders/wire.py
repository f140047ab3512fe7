"""Reads the answers of kube-scheduler's `extender/v1`.

Go matches a field's name in any case, and takes null for an empty value, so extenders use all of these forms. Each
function raises CallFailed for an answer that is malformed or that reports an error.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

import msgspec

from scheduler_core.errors import one_line
from scheduler_core.sources.kube.extenders.transport import CallFailed
from scheduler_core.sources.kube.listing import Bare

T = TypeVar("T")

LONGEST_MESSAGE = 300
# Scores should be 0 to 10. kube-scheduler takes any, and decisions store ten times each in 32 bits.
LARGEST_SCORE = 100_000_000


class _Fields:
    """A JSON object, of which only the fields that are asked for are decoded."""

    def __init__(self, text: bytes | msgspec.Raw) -> None:
        self._raw = {key.lower(): value for key, value in (_decode(text, dict[str, msgspec.Raw], "") or {}).items()}

    def get(self, name: str, kind: type[T]) -> T | None:
        return _decode(self._raw.get(name.lower(), b"null"), kind, name)

    def part(self, name: str) -> "_Fields":
        return _Fields(self._raw.get(name.lower(), b"null"))

    def parts(self, name: str) -> list["_Fields"]:
        return list(map(_Fields, self.get(name, list[msgspec.Raw]) or ()))

    def raise_error(self) -> None:
        if error := self.get("Error", str):
            raise CallFailed(f"reported an error: {one_line(error, LONGEST_MESSAGE)}")


def filter_result(body: bytes, offered: Collection[str], by_name: bool) -> tuple[dict[str, str], set[str]]:
    """The message for each refused node, which may be empty, and the nodes where no eviction would help."""
    result = _Fields(body)
    result.raise_error()
    names = result.get("NodeNames", list[str]) if by_name else None
    if names is None:
        names = [node.metadata.name for node in result.part("Nodes").get("items", list[Bare]) or ()]
    accepted = set(names)
    _check_offered(accepted, offered)
    unresolvable = result.get("FailedAndUnresolvableNodes", dict[str, str | None]) or {}
    messages = (result.get("FailedNodes", dict[str, str | None]) or {}) | unresolvable
    refused = {name: one_line(messages.get(name) or "", LONGEST_MESSAGE) for name in offered if name not in accepted}
    return refused, refused.keys() & unresolvable


def priorities(body: bytes, offered: Collection[str]) -> dict[str, int]:
    entries = _decode(body, list[dict[str, Any]], "") or []  # In one pass, since there is one for each node.
    if len(entries) > 2 * len(offered) + 10_000:  # Some extenders score every node that they know.
        raise CallFailed(f"answered with {len(entries):,} scores for {len(offered):,} nodes")
    scores = Counter[str]()
    for entry in entries:
        fields = {key.lower(): value for key, value in entry.items()}
        host, score = fields.get("host") or "", fields.get("score") or 0
        if type(host) is not str or type(score) is not int:
            raise CallFailed("answered with a wrong type of Host or Score")
        scores[host] += score
    return {name: max(min(scores[name], LARGEST_SCORE), -LARGEST_SCORE) for name in offered}


def preemption_result(body: bytes, offered: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
    """The UIDs of the victims on each node that has any. `offered` has those of all pods on each node."""
    by_node = _Fields(body).get("NodeNameToMetaVictims", dict[str, msgspec.Raw]) or {}
    _check_offered(by_node, offered)
    victims = {name: {pod.get("UID", str) or "" for pod in _Fields(raw).parts("Pods")} for name, raw in by_node.items()}
    for name, uids in victims.items():
        if not uids.issubset(offered[name]):
            raise CallFailed(f"answered with a victim that is not on the node {name}")
    return {name: uids for name, uids in victims.items() if uids}


def binding_result(body: bytes) -> None:
    _Fields(body).raise_error()


def _decode(text: bytes | msgspec.Raw, kind: type[T], field: str) -> T | None:
    optional: Any = kind | None
    try:
        decoded: T | None = msgspec.json.decode(text, type=optional)
    except msgspec.ValidationError:
        raise CallFailed(f"answered with a wrong type of {field or 'JSON value'}") from None
    except (ValueError, RecursionError):
        raise CallFailed("answered with text that is not JSON") from None
    return decoded


def _check_offered(names: Collection[str], offered: Collection[str]) -> None:
    if unknown := set(names).difference(offered):
        name = one_line(min(unknown), LONGEST_MESSAGE)
        raise CallFailed(f"answered with the node {name!r}, which it was not asked about")
