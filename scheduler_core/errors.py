"""The one kind of error that commands print as a line, without a traceback."""


class BadInput(Exception):
    """Something that the user gave is wrong. The message names it and, where it can, says how to mend it."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
