"""Small pieces of English, and of layout."""

from collections.abc import Iterator, Sequence

LONGEST_CELL = 300


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str], shown: int = 3, separator: str = ", ") -> str:
    """`a, b, c and 7 more`. It never hides just one, which would take as much room to say."""
    if len(names) <= shown + 1:
        return separator.join(names)
    return f"{separator.join(names[:shown])} and {len(names) - shown:,} more"


def sentence(text: str) -> str:
    """Text from the cluster may or may not bring its own full stop."""
    return f"{text.rstrip('.')}."


def clipped(text: str) -> str:
    return text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - 3] + "..."


def table(rows: Sequence[Sequence[str]], numbers: Sequence[int] = ()) -> Iterator[str]:
    """The columns listed in `numbers` are aligned to the right."""
    cells = [[clipped(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.rjust(widths[at]) if at in numbers else cell.ljust(widths[at]) for at, cell in enumerate(row))
        yield "  ".join(padded).rstrip()
