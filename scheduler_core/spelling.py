"""Finds the known name that a mistyped one most resembles."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

SIMILAR = 0.6  # Enough to suggest a name for one that is known to be wrong.
NEARLY_EQUAL = 0.86  # Enough to call a name misspelt when it could also be one that Berth does not know.

# Comparing is slow, and both the word and the names can come from a user.
_LONGEST_WORD = 300
_MOST_COMPARED = 5000

NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def closest(word: str, known: Iterable[str], similarity: float = SIMILAR, limit: int = 1) -> list[str]:
    """The most similar names first, whatever their case."""
    names = {name.lower(): name for name in sorted(known)[:_MOST_COMPARED]}
    return [names[match] for match in get_close_matches(word[:_LONGEST_WORD].lower(), names, limit, similarity)]


def with_suggestion(problem: str, word: str, known: Iterable[str]) -> str:
    """Adds "did you mean …?" to an error message, if one of the known names is similar to the word."""
    for name in closest(word, known):
        return f"{problem} Did you mean {name}?" if problem.endswith(".") else f"{problem}; did you mean {name}?"
    return problem
