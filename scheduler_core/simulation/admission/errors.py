"""How the API server says no."""


class Forbidden(Exception):
    """The API server refuses a write. The message is its reason, in its own words where a controller repeats them."""
