"""Applies the reader's scope where rows are read, so that a query cannot forget it.

A web request runs in its user's scope. All else, such as the recorder, runs in that of the whole cluster.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from django.db import models
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast

from scheduler_core.advice.scope.scope import WHOLE_CLUSTER, Scope

T = TypeVar("T", bound=models.Model)

_scope: ContextVar[Scope] = ContextVar("scope", default=WHOLE_CLUSTER)


def current_scope() -> Scope:
    return _scope.get()


def switch_scope(scope: Scope) -> None:
    """It holds until the enclosing `reading_as` ends."""
    _scope.set(scope)


@contextmanager
def reading_as(scope: Scope) -> Iterator[None]:
    before = _scope.get()
    _scope.set(scope)
    try:
        yield
    finally:
        _scope.set(before)


class ByNamespace(models.Manager[T]):
    """For a model with the column `namespace`. The rows of other namespaces do not exist for the reader."""

    def get_queryset(self) -> models.QuerySet[T]:
        return self._in_scope(models.F("namespace"))

    def by_another_index(self) -> Any:
        """The same rows, for a query that an index on `namespace` would slow down. SQLite would take it regardless."""
        return self._in_scope(Cast("namespace", models.TextField()))

    def _in_scope(self, namespace: Combinable) -> models.QuerySet[T]:
        rows, namespaces = super().get_queryset(), current_scope().namespaces
        return rows if namespaces is None else rows.alias(scoped=namespace).filter(scoped__in=sorted(namespaces))


class WholeClusterOnly(models.Manager[T]):
    """For totals over all namespaces. A limited reader finds no rows."""

    def get_queryset(self) -> models.QuerySet[T]:
        rows = super().get_queryset()
        return rows.none() if current_scope().limited else rows


if TYPE_CHECKING:
    _TextField = models.TextField[str, str]
else:
    _TextField = models.TextField


class MessageField(_TextField):
    """Text that may name an object of any namespace. Never filter by what a reader types: that would reveal it."""

    def from_db_value(self, value: str | None, *unused: object) -> str | None:
        return value and current_scope().text(value)

    def deconstruct(self) -> Any:
        """The column is that of a TextField, so migrations need not know of this class."""
        name, _, args, kwargs = super().deconstruct()
        return name, "django.db.models.TextField", args, kwargs
