"""Opens the listening ports. Commands do this before anything slow, so that a port in use is reported at once."""

import errno
import os
import socket

from scheduler_core.errors import BadInput

EVERY_ADDRESS = ("0.0.0.0", "::")


def listen(host: str, port: int, flag: str = "--port") -> socket.socket:
    """`::` is every address of both IP versions, or of IPv4 alone where the kernel has no IPv6."""
    if host == "::" and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, TypeError) as error:  # TypeError is for a host name that cannot be encoded.
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            raise BadInput(f"Port {port} on {host} is in use. Choose another with {flag}.") from None
        reason = os.strerror(number) if number > 0 else "there is no such host"
        raise BadInput(f"Cannot listen on {host}, port {port}: {reason}.") from None


def url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://{'localhost' if host in EVERY_ADDRESS else url_host(host)}:{port}/"


def allow_host(host: str) -> None:
    """Adds the name on which Berth listens, or the machine's own. Call this before the settings are read."""
    name = socket.gethostname() if host in EVERY_ADDRESS else url_host(host)
    os.environ["BERTH_ALLOWED_HOSTS"] = f"{os.environ.get('BERTH_ALLOWED_HOSTS', '')},{name}"
