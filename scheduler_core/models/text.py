"""Free text from outside, which may hold NUL. PostgreSQL stores no row that does."""


def text(value: str) -> str:
    return value.replace("\0", "\ufffd")
