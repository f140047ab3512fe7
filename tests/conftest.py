"""Fixtures and plugins that the whole suite shares."""

import os

# pytest-django sets this for its own process, and the commands that tests start must not inherit it.
os.environ.pop("DJANGO_SETTINGS_MODULE", None)

pytest_plugins = ["tests.support.fixtures"]
