"""Reads settings from the environment, each as it was written, and names the one that is wrong."""

import os
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import parse_qsl, quote, urlencode

from scheduler_core.errors import BadInput

T = TypeVar("T")

LARGEST = 10**15
# The spellings that every Redis client reads alike. The first of each is the default.
REDIS_TLS_OPTIONS = {"ssl_cert_reqs": ("required", "optional", "none"), "ssl_check_hostname": ("true", "false")}


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def comma_separated(name: str) -> list[str]:
    return [item.strip() for item in text(name).split(",") if item.strip()]


def choice(name: str, default: str, *others: str) -> str:
    return _one_of(name, text(name), default, *others)


def positive(name: str, default: T, kind: Callable[[str], T]) -> T:
    if not (given := text(name)):
        return default
    try:
        if float(given) >= LARGEST:
            raise BadInput(f"{name} must be below {LARGEST}, not {given!r}.")
        if float(given) > 0:
            return kind(given)
    except ValueError:
        pass
    raise BadInput(f"{name} must be a {'whole ' if kind is int else ''}number above 0, not {given!r}.")


def url(name: str, *schemes: str) -> str:
    """The message never repeats the value, which may hold a password."""
    given = text(name)
    if given and given.partition("://")[0] not in schemes:
        raise BadInput(f"{name} must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}.")
    return given


def redis_url(name: str) -> str:
    """Spells out the TLS checks, since Celery makes none when they are missing or misspelled."""
    given = url(name, "redis", "rediss")
    address, _, query = given.partition("?")
    options = dict(parse_qsl(query))
    if not address.startswith("rediss://"):
        if any(option.startswith("ssl_") for option in options):
            raise BadInput(f"{name} has TLS options, so it must start with rediss://.")
        return given
    for option, spellings in REDIS_TLS_OPTIONS.items():
        options[option] = _one_of(f"{option} in {name}", options.get(option, "").removeprefix("CERT_"), *spellings)
    return f"{address}?{urlencode(options, quote_via=quote)}"


def _one_of(name: str, given: str, default: str, *others: str) -> str:
    value = given.lower() or default
    if value not in (default, *others):
        raise BadInput(f"{name} must be one of {', '.join((default, *others))}, not {value!r}.")
    return value
