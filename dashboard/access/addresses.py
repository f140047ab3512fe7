"""Where a request came from. What a header says counts only if a trusted proxy sent it."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings
from django.http import HttpRequest

Address = IPv4Address | IPv6Address


def came_through_proxy(request: HttpRequest) -> bool:
    return _is_proxy(_peer(request))


def client_address(request: HttpRequest) -> str | None:
    """The last address in X-Forwarded-For that is not a trusted proxy. A client can forge any before that."""
    address = _peer(request)
    hops = request.headers.get("X-Forwarded-For", "").split(",")
    while hops and _is_proxy(address) and (earlier := _parse(hops.pop())):
        address = earlier
    return str(address) if address else None


def _peer(request: HttpRequest) -> Address | None:
    return _parse(request.META.get("REMOTE_ADDR", ""))


def _parse(text: str) -> Address | None:
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError:
        return None
    # A socket that listens on both families reports IPv4 peers as ::ffff:a.b.c.d.
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address


def _is_proxy(address: Address | None) -> bool:
    return address is not None and any(
        address in ip_network(network, strict=False) for network in settings.BERTH_TRUSTED_PROXIES
    )
