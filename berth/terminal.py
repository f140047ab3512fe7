"""Names and messages come from files, and a terminal would obey any escape sequence among them."""


def printable(line: str) -> str:
    """Spells out control characters, and those that hide or reorder text."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
