"""Names and messages come from files, and a terminal would obey any escape sequence among them."""

import sys
from collections.abc import Sequence

WARNINGS_SHOWN = 10


def printable(line: str) -> str:
    """Spells out control characters, and those that hide or reorder text."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def print_warnings(warnings: Sequence[str]) -> None:
    """On standard error, so that JSON on standard output stays whole."""
    for warning in warnings[:WARNINGS_SHOWN]:
        print("berth: warning:", printable(warning), file=sys.stderr)
    if len(warnings) > WARNINGS_SHOWN:
        print(f"berth: and {len(warnings) - WARNINGS_SHOWN:,} more warning(s)", file=sys.stderr)
