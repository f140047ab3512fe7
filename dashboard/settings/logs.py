"""Logs go to standard error: as text for a person, or as one JSON object a line for a collector."""

import json
import logging
from datetime import UTC, datetime

from dashboard.settings.environment import choice

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message", "request", "data"}


class JsonFormatter(logging.Formatter):
    """Whatever a call passes as `extra` becomes a field."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        return json.dumps(extra | entry, default=str)


def _name_the_setting(record: logging.LogRecord) -> bool:
    """Rewrites Django's entry about a refused host, which has a traceback and names Django's setting, not Berth's."""
    record.msg = "Refused a request for the host %.200r. If that name is Berth's, add it to BERTH_ALLOWED_HOSTS."
    record.args = (vars(record)["request"].META.get("HTTP_HOST", ""),)
    record.exc_info = None
    return True


_level = choice("BERTH_LOG_LEVEL", "info", "debug", "warning", "error").upper()

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)-7s %(message)s", "datefmt": "%H:%M:%S"},
        "json": {"()": JsonFormatter},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": choice("BERTH_LOG_FORMAT", "text", "json")}},
    # The level is for Berth's own loggers only: at DEBUG, client libraries log headers, and so credentials.
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "scheduler_core": {"level": _level},
        "dashboard": {"level": _level},
        "berth": {"level": _level},
        "channels_redis": {"level": "CRITICAL"},  # Or it logs a traceback a second while the broker is down.
        "django": {"handlers": [], "level": "ERROR"},
        "django.security.DisallowedHost": {"filters": [_name_the_setting]},
    },
}
