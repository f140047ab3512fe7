"""The database, the broker and the channel layer: servers where their URLs are given, else the data folder."""

import os
from typing import Any

import environ

from dashboard.data_folder import DataFolder
from dashboard.settings.environment import positive, redis_url, url

_folder = DataFolder.current()

DATABASE_URL = url("DATABASE_URL", "postgres", "postgresql")
REDIS_URL = redis_url("REDIS_URL")
BERTH_DATA_DIR = _folder.path
BERTH_BROKER_FOLDER = _folder.broker

SECRET_KEY = os.environ.get("BERTH_SECRET_KEY") or _folder.secret_key

_database: dict[str, Any]
if DATABASE_URL:
    _database = environ.Env.db_url_config(DATABASE_URL)
    # Without these a server that vanishes holds its caller for a quarter of an hour.
    _database["OPTIONS"] = {"connect_timeout": 5, "tcp_user_timeout": 15_000} | _database.get("OPTIONS", {})
else:
    _pragmas = (
        "journal_mode=WAL",
        "synchronous=NORMAL",
        "journal_size_limit=67108864",
        "wal_autocheckpoint=8000",
        "temp_store=MEMORY",
        "cache_size=-16000",
    )
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": _folder.database,
        "OPTIONS": {
            "init_command": ";".join(f"PRAGMA {pragma}" for pragma in _pragmas),
            # A deferred transaction that turns into a write fails at once when it meets another, and does not wait.
            "transaction_mode": "IMMEDIATE",
            "timeout": 10,
        },
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

CHANNEL_LAYERS: dict[str, dict[str, Any]] = {
    "default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
    if REDIS_URL
    else {"BACKEND": "channels.layers.InMemoryChannelLayer"}
}

BERTH_RETENTION_DAYS = positive("BERTH_RETENTION_DAYS", 7.0, float)
BERTH_RETENTION_DECISIONS = positive("BERTH_RETENTION_DECISIONS", 1_000_000, int)
BERTH_RETENTION_MIB = positive("BERTH_RETENTION_MIB", 4096, int)
