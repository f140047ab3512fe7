import pytest

from dashboard.access.roles import Role
from scheduler_core.models.policy_files import import_policy
from tests.accounts import client_of


@pytest.fixture
def admin(db):
    """A client of someone in the admins group, who is no superuser."""
    return client_of("lead", Role.ADMIN)


@pytest.fixture
def active(db):
    return import_policy("default")
