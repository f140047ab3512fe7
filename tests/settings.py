"""Berth's settings, cut off from the environment and the data folder of whoever runs the tests."""

import atexit
import os
import secrets
import shutil
import tempfile

for _name in [name for name in os.environ if name.startswith("BERTH_") or name in ("DATABASE_URL", "REDIS_URL")]:
    del os.environ[_name]

from dashboard.settings import *  # noqa: E402, F403

_folder = tempfile.mkdtemp(prefix="berth-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

SECRET_KEY = secrets.token_urlsafe(50)
BERTH_BROKER_FOLDER = f"{_folder}/broker"
# A file, as in real use: threads cannot share a database in memory without locking whole tables.
DATABASES["default"] |= {"NAME": f"{_folder}/unused.sqlite3", "TEST": {"NAME": f"{_folder}/test.sqlite3"}}  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
