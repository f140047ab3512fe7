"""The two groups. Operators read, and only admins change anything."""

from typing import Any

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission, User
from django.db import models


class Role(models.TextChoices):
    OPERATOR = "operators", "Operator"
    ADMIN = "admins", "Admin"


READ = ["view_policyrevision"]
CHANGE = [
    "add_policyrevision",
    "activate_policyrevision",
    "pause_scheduling",
    "view_auditentry",
    "view_user",
    "add_user",
    "change_user",
    "delete_user",
    "view_groupgrant",
    "add_groupgrant",
    "change_groupgrant",
    "delete_groupgrant",
]
PERMISSIONS = {Role.OPERATOR: READ, Role.ADMIN: READ + CHANGE}


def create_groups(using: str, **kwargs: Any) -> None:
    """Runs after every migration, so an upgrade gives the groups what it adds."""
    for label in ("auth", "scheduler_core"):
        # Django makes each app's permissions on this same signal, in the order of INSTALLED_APPS.
        create_permissions(apps.get_app_config(label), verbosity=0, using=using)
    for role, codenames in PERMISSIONS.items():
        group, _ = Group.objects.using(using).get_or_create(name=role.value)
        group.permissions.add(*Permission.objects.using(using).filter(codename__in=codenames))


def role_of(user: User) -> Role:
    is_admin = user.is_superuser or any(group.name == Role.ADMIN for group in user.groups.all())
    return Role.ADMIN if is_admin else Role.OPERATOR


def give_role(user: User, role: Role) -> None:
    user.groups.set([Group.objects.get(name=role.value)])
    if role != Role.ADMIN and user.is_superuser:
        user.is_superuser = False
        user.save(update_fields=["is_superuser"])
