"""Users, and clients that are logged in as them."""

from django.contrib.auth.models import User
from django.test import Client

from dashboard.access.roles import Role, give_role
from scheduler_core.models import AuditEntry, UserLimit

PASSWORD = "a long and unusual phrase"


def make_user(name, role=Role.OPERATOR, namespaces=None):
    user = User.objects.create_user(name, password=PASSWORD)
    give_role(user, role)
    if namespaces is not None:
        UserLimit.objects.create(user=user, namespaces=namespaces)
    return user


def client_of(name, role=Role.OPERATOR, namespaces=None):
    client = Client()
    client.force_login(make_user(name, role, namespaces))
    return client


def logged(*actions):
    """The audit log's entries of these kinds, oldest first."""
    return list(AuditEntry.objects.filter(action__in=actions).order_by("id").values_list("actor", "action", "detail"))
