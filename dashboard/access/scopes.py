"""Works out a user's scope, and serves each request in it.

A route is closed to limited operators until it is declared with `scoped` or `personal`.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import lru_cache, wraps
from typing import Any, TypeVar

import msgspec
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse

from dashboard.access.middleware import Handler
from dashboard.access.roles import Role, role_of
from scheduler_core.advice.scope.scope import NOTHING, WHOLE_CLUSTER, Scope
from scheduler_core.errors import BadInput
from scheduler_core.models import Controls, GroupGrant, UserLimit
from scheduler_core.models.scoping import current_scope, reading_as, switch_scope
from scheduler_core.plugins.queues.plugin import Queues
from scheduler_core.plugins.queues.tree import DEFAULT, QueueTree
from scheduler_core.policy.loading import parse_policy

ViewT = TypeVar("ViewT", bound=Callable[..., Any])

NOT_FOR_TEAMS = "This is about the whole cluster, and your account is limited to its namespaces."
NO_NAMESPACE = "Your account has no namespace yet. An admin can grant one to you, or to one of your groups."


def scoped(view: ViewT) -> ViewT:
    """Declares that the view shows only what it reads through the scope: see docs/architecture.md."""
    view.limit = "scoped"  # type: ignore[attr-defined]
    return view


def personal(view: ViewT) -> ViewT:
    """Declares that the view is about the user's own account, so that it needs no namespace."""
    view.limit = "personal"  # type: ignore[attr-defined]
    return view


def scope_of(user: User | AnonymousUser) -> Scope:
    if not isinstance(user, User):
        return NOTHING
    limit = UserLimit.objects.filter(user=user).first()
    if limit is None or role_of(user) == Role.ADMIN:
        return WHOLE_CLUSTER
    grants = list(GroupGrant.objects.filter(name__in=limit.groups))
    if any(grant.whole_cluster for grant in grants):
        return WHOLE_CLUSTER
    namespaces = frozenset(limit.namespaces).union(*(grant.namespaces for grant in grants))
    return Scope(namespaces, frozenset(_queues_of(namespaces))) if namespaces else NOTHING


def _queues_of(namespaces: Iterable[str]) -> Iterator[str]:
    document = Controls.objects.values_list("revision__document_json", flat=True).first()
    if tree := document and _queue_tree(document):
        for namespace in namespaces:
            for queue in tree.matching(namespace):
                name = queue.name
                while name:
                    yield name
                    name = tree.queues[name].parent
    else:
        yield DEFAULT


@lru_cache(maxsize=2)
def _queue_tree(document: str) -> QueueTree | None:
    try:
        sorter = parse_policy(msgspec.json.decode(document)).queue_sort
    except BadInput:
        return None
    return sorter.args.tree if isinstance(sorter, Queues) else None


def template_context(request: HttpRequest) -> dict[str, Scope]:
    return {"scope": current_scope()}


def _require_declared(view: Callable[..., Any], scope: Scope) -> None:
    declared = getattr(view, "limit", "")
    if scope.limited and declared != "personal":
        if not scope.namespaces:
            raise PermissionDenied(NO_NAMESPACE)
        if declared != "scoped":
            raise PermissionDenied(NOT_FOR_TEAMS)


class ScopeMiddleware:
    def __init__(self, get_response: Handler) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with reading_as(scope_of(request.user)):
            response, scope = self._get_response(request), current_scope()
        if isinstance(response, StreamingHttpResponse):  # Its queries run after this has returned.
            response.streaming_content = _streamed_as(scope, aiter(response.streaming_content))
        return response

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: object) -> None:
        if not getattr(view, "authenticates_itself", False):
            _require_declared(view, current_scope())


async def _streamed_as(scope: Scope, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    while True:
        with reading_as(scope):
            chunk = await anext(chunks, None)
        if chunk is None:
            return
        yield chunk


def in_callers_scope(operation: ViewT) -> Callable[..., Any]:
    """For each operation of the API, where the caller may be a token's holder and not the session's user."""

    @wraps(operation)
    def limited(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if (caller := request.auth) != request.user:  # type: ignore[attr-defined]
            switch_scope(scope_of(caller))
        _require_declared(operation, current_scope())
        return operation(request, *args, **kwargs)

    return limited
