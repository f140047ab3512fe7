"""Who changed what, in rows that are only ever added."""

from typing import Any, NoReturn, TypeVar

from django.db import models
from django.utils import timezone

T = TypeVar("T", bound=models.Model)


class Immutable(TypeError):
    """Code tried to change or remove a row that is kept for good."""


class AppendOnlyQuerySet(models.QuerySet[T]):
    def update(self, **kwargs: Any) -> NoReturn:
        raise Immutable(f"A {self.model.__name__} cannot be changed.")

    def delete(self) -> NoReturn:
        raise Immutable(f"A {self.model.__name__} cannot be deleted.")


class AppendOnly(models.Model):
    objects = AppendOnlyQuerySet.as_manager()

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise Immutable(f"A {type(self).__name__} cannot be changed.")
        kwargs["force_insert"] = True
        super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Immutable(f"A {type(self).__name__} cannot be deleted.")


class AuditEntry(AppendOnly):
    class Action(models.TextChoices):
        SAVED = "saved", "Revision saved"
        ACTIVATED = "activated", "Policy activated"
        EXTENDERS = "extenders", "Extenders changed"
        PAUSED = "paused", "Paused"
        RESUMED = "resumed", "Resumed"
        LOGGED_IN = "logged-in", "Logged in"
        LOGGED_OUT = "logged-out", "Logged out"
        LOGIN_FAILED = "login-failed", "Login failed"
        LOCKED_OUT = "locked-out", "Locked out"
        USER_ADDED = "user-added", "User added"
        USER_CHANGED = "user-changed", "User changed"
        USER_DELETED = "user-deleted", "User deleted"
        GROUP_CHANGED = "group-changed", "Sign-on group changed"

    at = models.DateTimeField("time", default=timezone.now)
    # A name and not a key, so that deleting a user leaves the log as it was. Empty where Berth itself acted.
    actor = models.CharField(max_length=150, blank=True)
    action = models.CharField(max_length=20, choices=Action)
    detail = models.TextField(blank=True)
    address = models.GenericIPAddressField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = ["view"]
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.get_action_display()} by {self.actor or 'Berth'}"
