"""Fixtures and plugins that the whole suite shares."""

import os

import pytest
from django.db import connection

# pytest-django sets this for its own process, and the commands that tests start must not inherit it.
os.environ.pop("DJANGO_SETTINGS_MODULE", None)

pytest_plugins = ["tests.support.fixtures"]


@pytest.fixture(autouse=True)
def numbering_starts_at_one(request, django_db_blocker):
    """Emptying the tables after a test that commits leaves their counters, and tests run in any order."""
    yield
    marker = request.node.get_closest_marker("django_db")
    if "transactional_db" in request.fixturenames or (marker and marker.kwargs.get("transaction")):
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            cursor.execute("DELETE FROM sqlite_sequence")
