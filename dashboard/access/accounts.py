"""Keeps changes to user accounts from crossing each other, and ends a disabled user's sessions and tokens."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth import SESSION_KEY, get_user
from django.contrib.auth.models import Group, User
from django.contrib.sessions.models import Session
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models.signals import pre_save
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase
from django.utils.crypto import salted_hmac

from dashboard.access.roles import Role, role_of
from scheduler_core.models import ApiToken, UserLimit

View = Callable[..., HttpResponseBase]


def version_of(user: User) -> str:
    """Changes with anything that an admin can edit. It is keyed, so a page gives nothing of the password away."""
    namespaces = UserLimit.objects.filter(user_id=user.pk).values_list("namespaces", flat=True).first()
    state = user.username, user.email, user.is_active, role_of(user).value, user.password, namespaces
    return salted_hmac("user version", repr(state), algorithm="sha256").hexdigest()


def one_at_a_time(view: View) -> View:
    """Has a POST wait for every other that changes a user. The view must check its own permissions.

    A lock on the edited user alone would let two admins disable each other at the same instant, and leave none.
    """

    @wraps(view)
    def locked(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.method != "POST":
            return view(request, *args, **kwargs)
        with transaction.atomic():
            Group.objects.select_for_update(no_key=True).get(name=Role.ADMIN)
            request.user = get_user(request)  # The request ahead of this one may have demoted or disabled the sender.
            if not request.user.is_authenticated:
                raise PermissionDenied("Nothing was changed: your login has just been ended.")
            return view(request, *args, **kwargs)

    return locked


@receiver(pre_save, sender=User)
def _end_access(instance: User, update_fields: frozenset[str] | None, **kwargs: Any) -> None:
    """Also when a user is enabled again, since a login or a new token may have crossed the disabling."""
    if update_fields is not None and "is_active" not in update_fields:
        return
    if User.objects.filter(pk=instance.pk).exclude(is_active=instance.is_active).exists():
        ApiToken.objects.filter(user=instance).delete()
        # Only the signed data of a session says whose it is.
        for session in Session.objects.all():
            if session.get_decoded().get(SESSION_KEY) == str(instance.pk):
                session.delete()
