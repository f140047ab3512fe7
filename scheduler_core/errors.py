"""The one kind of error that commands print as a line, without a traceback."""


class BadInput(Exception):
    """Something that the user gave is wrong. The message names it and, where it can, says how to mend it."""


def one_line(text: str, longest: int = 500) -> str:
    """Another program's text, made fit for a pod's status and the database, which refuse long text and NUL."""
    line = text[:longest]
    line = line if line.isprintable() else "".join(each if each.isprintable() else " " for each in line)
    return line.strip() + ("…" if len(text) > longest else "")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
