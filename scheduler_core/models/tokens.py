"""Tokens with which scripts read the API. Only a digest is stored, so a copy of the database lets no one in."""

import hashlib
import secrets
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db import OperationalError, models
from django.utils import timezone

# Noting every use would turn each read into a write.
USE_NOTED_EVERY = timedelta(minutes=5)


class ApiToken(models.Model):
    """Deleting the row revokes it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    form_id = models.UUIDField(null=True, unique=True)  # Of the form that made it, which cannot then make another.
    created_at = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = []

    def __str__(self) -> str:
        return self.name

    @classmethod
    def issue(cls, user: User, name: str, form_id: UUID | None = None) -> str:
        """Returns the secret, which cannot be had again."""
        secret = f"berth_{secrets.token_urlsafe(32)}"
        cls.objects.create(user=user, name=name, digest=_digest(secret), form_id=form_id)
        return secret

    @classmethod
    def holder_of(cls, secret: str) -> User | None:
        token = cls.objects.select_related("user").filter(digest=_digest(secret), user__is_active=True).first()
        if token is None:
            return None
        now = timezone.now()
        if token.used_at is None or now - token.used_at > USE_NOTED_EVERY:
            with suppress(OperationalError):  # The API must stay readable while the disk is full.
                cls.objects.filter(pk=token.pk).update(used_at=now)
        return token.user


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
