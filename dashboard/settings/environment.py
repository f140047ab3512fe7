"""Reads settings, and names the one that is wrong."""

from collections.abc import Callable
from typing import TypeVar

import environ

from scheduler_core.errors import BadInput

T = TypeVar("T")

LARGEST = 10**15

env = environ.Env()


def positive(name: str, default: T, kind: Callable[[str], T]) -> T:
    if not (text := env.str(name, "")):
        return default
    try:
        if float(text) >= LARGEST:
            raise BadInput(f"{name} must be below {LARGEST}, not {text!r}.")
        if float(text) > 0:
            return kind(text)
    except ValueError:
        pass
    raise BadInput(f"{name} must be a {'whole ' if kind is int else ''}number above 0, not {text!r}.")


def url(name: str, *schemes: str) -> str:
    """The message never repeats the value, which may hold a password."""
    text: str = env.str(name, "").strip()
    if text and text.partition("://")[0] not in schemes:
        raise BadInput(f"{name} must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}.")
    return text
