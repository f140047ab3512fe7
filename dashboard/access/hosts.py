"""The names by which Berth may be reached.

Any site can point its own name at Berth's address, and its scripts could then use Berth from a visitor's browser (DNS
rebinding). So a name must be in ALLOWED_HOSTS. An IP address cannot be pointed anywhere, so every one is accepted:
Berth cannot know the address of a node, a load balancer or a published port that leads to it.
"""

from ipaddress import ip_address

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.http.request import split_domain_port, validate_host


def is_allowed_host(host: str) -> bool:
    return _is_ip_address(host) or validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def _is_ip_address(host: str) -> bool:
    try:
        ip_address(split_domain_port(host)[0].strip("[]"))
    except ValueError:
        return False
    return True


class AnyAddressRequest(ASGIRequest):
    def get_host(self) -> str:
        """ALLOWED_HOSTS has no pattern for "every IP address"."""
        host: str = self.META.get("HTTP_HOST", "")
        return host if _is_ip_address(host) else super().get_host()


class AnyAddressHandler(ASGIHandler):
    request_class = AnyAddressRequest
