"""Makes text from the cluster storable: it may hold NUL, which PostgreSQL refuses."""


def text(value: str) -> str:
    return value.replace("\0", "\ufffd")
