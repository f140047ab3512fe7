"""Label selectors as kubectl's `-l` takes them, and as conditions on a `labels` column."""

import json
import re
from typing import Any, TypeVar

from django.db.models import BigIntegerField, Case, F, Func, Model, Q, QuerySet, TextField, When
from django.db.models.functions import Cast

from scheduler_core.objects.selectors import Requirement, Selector

T = TypeVar("T", bound=Model)

LABEL_KEY = r"[A-Za-z0-9][A-Za-z0-9./_-]*"
MOST_REQUIREMENTS = 20

_VALUE = r"[A-Za-z0-9._-]*"
_PRESENCE = re.compile(rf"(!?)\s*({LABEL_KEY})")
_EQUALITY = re.compile(rf"({LABEL_KEY})\s*(!=|==?)\s*({_VALUE})")
_WHOLE_NUMBER = r"-?[0-9]{1,18}"  # It fits a BIGINT.
_COMPARISON = re.compile(rf"({LABEL_KEY})\s*([<>])\s*({_WHOLE_NUMBER})")
_MEMBERSHIP = re.compile(rf"({LABEL_KEY})\s+(in|notin)\s*\(([A-Za-z0-9._,\s-]*)\)")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(]*\))")


def parse_selector(text: str) -> Selector:
    parts = [part.strip() for part in _COMMA_OUTSIDE_BRACKETS.split(text) if part.strip()]
    if len(parts) > MOST_REQUIREMENTS:
        raise ValueError(f"A selector may have {MOST_REQUIREMENTS} parts at most")
    return Selector(tuple(map(_parse_requirement, parts)))


def _parse_requirement(text: str) -> Requirement:
    if match := _PRESENCE.fullmatch(text):
        return Requirement(key=match[2], operator="DoesNotExist" if match[1] else "Exists")
    if match := _COMPARISON.fullmatch(text):
        return Requirement(key=match[1], operator="Gt" if match[2] == ">" else "Lt", values=(match[3],))
    if match := _EQUALITY.fullmatch(text) or _MEMBERSHIP.fullmatch(text):
        values = tuple(value.strip() for value in match[3].split(","))
        return Requirement(key=match[1], operator="NotIn" if match[2] in ("!=", "notin") else "In", values=values)
    raise ValueError(f"“{text}” is not a selector such as app=web, tier!=db, env in (dev, test) or !canary")


class LabelValue(Func):
    """A label's value, or NULL. Django's own key lookups would take the key "1" for an index, and "true" for a bool."""

    output_field = TextField()

    def __init__(self, key: str, column: str = "labels") -> None:
        super().__init__(F(column))
        self.key = key

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> tuple[str, list[Any]]:
        column, params = compiler.compile(self.source_expressions[0])
        return f"JSON_EXTRACT({column}, %s)", [*params, f"$.{json.dumps(self.key)}"]

    def as_postgresql(self, compiler: Any, connection: Any, **extra: Any) -> tuple[str, list[Any]]:
        column, params = compiler.compile(self.source_expressions[0])
        return f"({column} ->> %s::text)", [*params, self.key]


def selected(rows: QuerySet[T], selector: str) -> QuerySet[T]:
    for index, requirement in enumerate(parse_selector(selector).requirements):
        label = f"label_{index}"
        absent, listed = Q(**{f"{label}__isnull": True}), Q(**{f"{label}__in": requirement.values})
        conditions = {"Exists": ~absent, "DoesNotExist": absent, "In": listed, "NotIn": absent | ~listed}
        rows = rows.alias(**{label: LabelValue(requirement.key)})
        if requirement.operator in conditions:
            rows = rows.filter(conditions[requirement.operator])
        else:  # PostgreSQL raises if it casts a value that is no number.
            number = Case(When(Q(**{f"{label}__regex": f"^{_WHOLE_NUMBER}$"}), then=Cast(label, BigIntegerField())))
            compared = {f"number_{index}__{requirement.operator.lower()}": int(requirement.values[0])}
            rows = rows.alias(**{f"number_{index}": number}).filter(**compared)
    return rows
