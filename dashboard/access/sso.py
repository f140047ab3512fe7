"""Single sign-on: a proxy logs people in, and names them and their groups in headers."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.backends import RemoteUserBackend
from django.contrib.auth.middleware import RemoteUserMiddleware
from django.contrib.auth.models import User
from django.core.exceptions import MiddlewareNotUsed, PermissionDenied, ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.http.request import HttpHeaders

from dashboard.access.addresses import came_through_proxy
from dashboard.access.roles import Role, give_role
from scheduler_core.models import UserLimit


class ProxyBackend(RemoteUserBackend):
    # In one transaction, or a second request could find the new user before the limit is stored.
    @transaction.atomic
    def authenticate(self, request: HttpRequest | None, remote_user: str) -> Any:  # type: ignore[override]
        return super().authenticate(request, remote_user)

    def configure_user(self, request: HttpRequest | None, user: Any, created: bool = True) -> Any:
        if created:
            user.set_unusable_password()
            user.save(update_fields=["password"])
            give_role(user, Role.OPERATOR)
            UserLimit.objects.create(user=user)
        return user


class ProxyLoginMiddleware(RemoteUserMiddleware):
    # The asynchronous half of Django's class would not go through `process_request`.
    async_capable = False  # type: ignore[assignment]

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        if not settings.BERTH_SSO_HEADER:
            raise MiddlewareNotUsed
        super().__init__(get_response)
        self.header = HttpHeaders.to_wsgi_name(settings.BERTH_SSO_HEADER)  # type: ignore[misc]

    def process_request(self, request: HttpRequest) -> None:
        name = request.META.get(self.header)
        if not name or not came_through_proxy(request):
            request.META.pop(self.header, None)
        elif name != request.user.get_username():
            _check_account(name)
        super().process_request(request)
        if self.header in request.META and isinstance(request.user, User):
            _remember_groups(request.user, request)


def _remember_groups(user: User, request: HttpRequest) -> None:
    header = request.headers.get(settings.BERTH_SSO_GROUPS_HEADER, "")
    named = header.encode("latin-1").decode(errors="replace")  # Proxies send UTF-8, and Django reads Latin-1.
    groups = sorted(set(filter(None, map(str.strip, named.split(",")))))
    if (limit := UserLimit.objects.filter(user=user).first()) and limit.groups != groups:
        limit.groups = groups
        limit.save(update_fields=["groups"])


def _check_account(name: str) -> None:
    try:
        # This also refuses "a,b", which a proxy sends if it adds its header to the client's instead of replacing it.
        User._meta.get_field("username").run_validators(name)
    except ValidationError:
        raise PermissionDenied("The sign-on proxy sent a name that cannot be a user name.") from None
    if User.objects.filter(username=name, is_active=False).exists():
        raise PermissionDenied("This account is disabled.")
