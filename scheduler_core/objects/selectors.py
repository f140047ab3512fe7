"""Label selectors and node selectors."""

import re
from typing import Annotated, NamedTuple

from scheduler_core.objects.base import Labels, Model, Value
from scheduler_core.objects.choices import one_of

_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


def _is_int64(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None and -(1 << 63) <= int(text) < 1 << 63


class Requirement(Value, frozen=True, cache_hash=True):
    key: str
    operator: Annotated[str, one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")]
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """`value` is None where the label is absent. An operator that Berth does not know accepts nothing."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1 or not all(map(_is_int64, (value, *self.values))):
            return False
        difference = int(value) - int(self.values[0])
        return (self.operator == "Gt" and difference > 0) or (self.operator == "Lt" and difference < 0)

    def problem(self) -> str:
        """Why the API server would refuse it, if it would."""
        if self.operator in ("Gt", "Lt") and not (len(self.values) == 1 and _is_int64(self.values[0])):
            return f"{self.key}: {self.operator} needs one whole number"
        if (self.operator in ("Exists", "DoesNotExist")) == bool(self.values):
            return f"{self.key}: {self.operator} {'takes no' if self.values else 'needs'} values"
        return ""

    def __str__(self) -> str:
        values = ", ".join(self.values)
        match self.operator, len(self.values):
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
            case "In" | "NotIn" | "Gt" | "Lt", 1:
                return f"{self.key}{_SIGNS[self.operator]}{values}"
        return f"{self.key} {self.operator.lower()} ({values})"


_SIGNS = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}


class Selector(NamedTuple):
    """Requirements that must all hold. It is hashable, so counts and masks can be kept by selector."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Labels) -> "Selector":
        return cls(tuple(Requirement(key=key, operator="In", values=(labels[key],)) for key in sorted(labels)))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (`all` needs a generator, and every bind comes here)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))

    def narrowed(self, keys: tuple[str, ...], labels: Labels) -> "Selector":
        """Applies `matchLabelKeys`: only pods with the same values as `labels` has for `keys`."""
        return self & Selector.of({key: labels[key] for key in keys if key in labels}) if keys else self

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements)) or "any labels"


EVERYTHING = Selector()
NOTHING = Selector((Requirement(key="", operator="In"),))


_REQUIREMENT = re.compile(
    r"!\s*(?P<absent>[\w./-]+)"
    r"|(?P<key>[\w./-]+)(?:\s*(?P<sign>==?|!=|[<>])\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?",
    re.ASCII,
)
_OPERATORS = {sign: operator for operator, sign in _SIGNS.items()} | {"==": "In", "in": "In", "notin": "NotIn"}


def parse_selector(text: str) -> Selector:
    """Reads the form that `kubectl --selector` takes. Raises ValueError."""
    requirements = []
    for part in map(str.strip, re.split(r",(?![^()]*\))", text)):  # At each comma that is not in brackets.
        if not (found := _REQUIREMENT.fullmatch(part)):
            raise ValueError(f"{part!r} is not a label selector")
        if written := found["sign"] or found["set"]:
            values = (found["value"],) if found["sign"] else tuple(map(str.strip, found["values"].split(",")))
            requirements.append(Requirement(found["key"], _OPERATORS[written], values))
        else:
            requirements.append(
                Requirement(found["key"] or found["absent"], "Exists" if found["key"] else "DoesNotExist")
            )
        if problem := requirements[-1].problem():
            raise ValueError(problem)
    return Selector(tuple(requirements))


class LabelSelector(Model, gc=False):
    match_labels: Labels = {}
    match_expressions: tuple[Requirement, ...] = ()


def compile_selector(selector: LabelSelector | None) -> Selector:
    """An absent selector matches nothing, and an empty one everything."""
    if selector is None:
        return NOTHING
    return Selector.of(selector.match_labels) & Selector(selector.match_expressions)


class NodeSelectorTerm(Value, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Value, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()
