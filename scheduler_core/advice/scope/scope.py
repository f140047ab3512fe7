"""The rule: a reader sees the objects of their namespaces, and of all other objects only amounts."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar, cast

import msgspec

from scheduler_core.advice.scope.sentences import hide_names

T = TypeVar("T")

# Of another team's object, only these texts are kept. They name a node, a kind or a second object.
_KEPT = frozenset({"kind", "node", "from_node", "by"})
# The readers' own words, the API server's about their objects, and shell text. A slash there separates no namespace.
_VERBATIM = frozenset({"command", "free_command", "patch", "refusal", "selector", "resource", "label", "name"})


@dataclass(frozen=True)
class Scope:
    namespaces: frozenset[str] | None = None  # None stands for all of them.
    queues: frozenset[str] = frozenset()  # Those that the namespaces' pods can join, and the queues above them.

    @classmethod
    def of(cls, namespaces: Iterable[str] | None) -> "Scope":
        return cls(None if namespaces is None else frozenset(namespaces))

    @property
    def limited(self) -> bool:
        return self.namespaces is not None

    def sees(self, namespace: str) -> bool:
        """Everyone sees the objects that have no namespace, such as nodes."""
        return self.namespaces is None or not namespace or namespace in self.namespaces

    def sees_queue(self, name: str) -> bool:
        return self.namespaces is None or name in self.queues

    def text(self, text: str) -> str:
        """A message without the names of other teams' objects and queues."""
        is_one_word = " " not in text and "/" not in text
        return _text_for(self, text) if self.limited and not is_one_word else text

    def limit(self, value: T) -> T:
        """A copy of a struct or a list, in which other teams' objects keep their numbers and lose their names.

        It goes by the field `namespace`, and takes every string for a message, so a new field or struct is covered.
        """
        return cast(T, self._limit(value)) if self.limited else value

    def _limit(self, value: Any) -> Any:
        if type(value) is str:
            return self.text(value)
        if isinstance(value, msgspec.Struct):
            fields = msgspec.structs.asdict(value)
            return msgspec.structs.replace(value, **self._limit_fields(fields))
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return type(value)(**self._limit_fields(value._asdict()))
        if isinstance(value, list | tuple):
            return type(value)(map(self._limit, value))
        if isinstance(value, dict):
            return {key: self._limit(each) for key, each in value.items()}
        return value

    def _limit_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self.sees(fields.get("namespace", "")):
            return {name: each if name in _VERBATIM else self._limit(each) for name, each in fields.items()}
        kept = {name: self._limit(each) if name in _KEPT else _emptied(each) for name, each in fields.items()}
        stand_ins = {"name": "of another team" if "kind" in fields else "another team's pod", "workload": "Other teams"}
        if budgets := fields.get("broken_budgets"):  # An empty list would say that none is broken.
            kept["broken_budgets"] = ["another team's budget"] * len(budgets)
        return kept | {name: text for name, text in stand_ins.items() if name in fields}


WHOLE_CLUSTER = Scope()
NOTHING = Scope(frozenset())


def _emptied(value: Any) -> Any:
    if type(value) in (str, bytes, list, tuple, dict):
        return type(value)()
    return (
        value if isinstance(value, int | float | datetime | str) else None
    )  # A string of another type is an enum's value.


@lru_cache(maxsize=4096)  # Replicas share their messages, and most nodes their details.
def _text_for(scope: Scope, text: str) -> str:
    return hide_names(text, scope.sees, scope.sees_queue)
