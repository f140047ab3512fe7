"""Logs logins and changes to users and grants. It listens to signals, so a change made by a command is logged too."""

from contextvars import ContextVar
from typing import Any

from axes.signals import user_locked_out
from django.contrib.auth.models import Group, User
from django.contrib.auth.signals import user_logged_in, user_logged_out, user_login_failed
from django.db.models.signals import m2m_changed, post_delete, post_save, pre_save
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse

from dashboard.access.addresses import client_address
from dashboard.access.middleware import Handler
from scheduler_core.models import AuditEntry, GroupGrant, UserLimit

Action = AuditEntry.Action
WATCHED_FIELDS = ["username", "first_name", "last_name", "email", "is_active", "is_superuser"]

_request: ContextVar[HttpRequest | None] = ContextVar("request", default=None)


def remember_request(get_response: Handler) -> Handler:
    """Middleware that keeps the request at hand, since a model's signals do not say who caused them."""

    def middleware(request: HttpRequest) -> HttpResponse:
        token = _request.set(request)
        try:
            return get_response(request)
        finally:
            _request.reset(token)

    return middleware


def acting_user() -> object:
    """Whose request is being served. None in a command."""
    request = _request.get()
    return request.user if request else None


def log(action: Action, detail: str = "", actor: str | None = None) -> None:
    request = _request.get()
    if actor is None:
        actor = request.user.get_username() if request else ""
    address = client_address(request) if request else None
    AuditEntry.objects.create(action=action, detail=detail, actor=actor, address=address)


def _log_failure(action: Action, name: str | None) -> None:
    # A name that no account has may be a password typed in the wrong box, and guesses must not fill the log.
    if name and User.objects.filter(username=name).exists():
        log(action, actor=name)


@receiver(user_logged_in)
def _logged_in(user: User, **kwargs: Any) -> None:
    log(Action.LOGGED_IN, actor=user.username)


@receiver(user_logged_out)
def _logged_out(user: User | None, **kwargs: Any) -> None:
    if user:
        log(Action.LOGGED_OUT, actor=user.username)


@receiver(user_login_failed)
def _login_failed(credentials: dict[str, Any], request: HttpRequest | None = None, **kwargs: Any) -> None:
    if not getattr(request, "axes_locked_out", False):
        _log_failure(Action.LOGIN_FAILED, credentials.get("username"))


@receiver(user_locked_out)
def _locked_out(request: HttpRequest, username: str | None, **kwargs: Any) -> None:
    # Attempts during a lock-out send this signal too, but are not counted.
    if getattr(request, "axes_failures_since_start", None):
        _log_failure(Action.LOCKED_OUT, username)


@receiver(pre_save, sender=User)
def _user_changing(instance: User, update_fields: frozenset[str] | None, **kwargs: Any) -> None:
    before = User.objects.filter(pk=instance.pk).first() if instance.pk else None
    if before is None:
        return
    changes = [
        f"{name} from {getattr(before, name)!r} to {getattr(instance, name)!r}"
        for name in WATCHED_FIELDS
        if getattr(before, name) != getattr(instance, name) and (update_fields is None or name in update_fields)
    ]
    # Django saves the password alone when it only hashes the same one anew.
    if before.password != instance.password and update_fields != frozenset(["password"]):
        changes.append("password")
    if changes:
        log(Action.USER_CHANGED, f"{before.username}: {', '.join(changes)}")


@receiver(post_save, sender=User)
def _user_saved(instance: User, created: bool, **kwargs: Any) -> None:
    if created:
        log(Action.USER_ADDED, instance.username)


@receiver(post_delete, sender=User)
def _user_deleted(instance: User, **kwargs: Any) -> None:
    log(Action.USER_DELETED, instance.username)


@receiver(m2m_changed, sender=User.groups.through)
def _groups_changed(instance: User | Group, action: str, pk_set: set[int] | None, **kwargs: Any) -> None:
    verb = {"post_add": "joined", "post_remove": "left"}.get(action)
    if verb is None:
        return
    for other in kwargs["model"].objects.filter(pk__in=pk_set):
        user, group = (other, instance) if kwargs["reverse"] else (instance, other)
        log(Action.USER_CHANGED, f"{user}: {verb} {group}")


@receiver(pre_save, sender=UserLimit)
def _limit_changing(instance: UserLimit, **kwargs: Any) -> None:
    before = UserLimit.objects.filter(pk=instance.pk).first()
    if (reach := before.reach if before else "the whole cluster") != instance.reach:
        log(Action.USER_CHANGED, f"{instance.user}: from {reach} to {instance.reach}")
    if before and before.groups != instance.groups:
        groups = ", ".join(instance.groups) or "none"
        log(Action.USER_CHANGED, f"{instance.user}: the sign-on proxy names the groups {groups}", actor="")


@receiver(post_delete, sender=UserLimit)
def _limit_lifted(instance: UserLimit, origin: object, **kwargs: Any) -> None:
    if getattr(origin, "model", type(origin)) is UserLimit:  # Otherwise the user is being deleted.
        log(Action.USER_CHANGED, f"{instance.user}: from {instance.reach} to the whole cluster")


@receiver(pre_save, sender=GroupGrant)
def _grant_changing(instance: GroupGrant, **kwargs: Any) -> None:
    before = GroupGrant.objects.filter(pk=instance.pk).first()
    if before and before.name != instance.name:
        log(Action.GROUP_CHANGED, f"{before}: renamed to {instance}")
    if before is None or before.reach != instance.reach:
        log(Action.GROUP_CHANGED, f"{instance}: from {before.reach if before else 'no namespace'} to {instance.reach}")


@receiver(post_delete, sender=GroupGrant)
def _grant_deleted(instance: GroupGrant, **kwargs: Any) -> None:
    log(Action.GROUP_CHANGED, f"{instance}: deleted, and granted {instance.reach}")
