"""NO_PROXY for host names and IPv6, which the comparison with kubectl cannot try without a resolver and a network."""

import pytest
from yarl import URL

from scheduler_core.sources.kube.proxies import proxy_for


@pytest.mark.parametrize(
    ("no_proxy", "server", "exempt"),
    [
        ("example.com", "example.com", True),
        ("Example.COM", "api.example.com", True),
        ("example.com", "badexample.com", False),
        (".example.com", "api.example.com", True),
        (".example.com", "example.com", False),
        ("*.example.com", "api.example.com", True),
        ("example.com:443", "example.com", True),
        ("example.com:443", "example.com:6443", False),
        (", ,", "example.com", False),
        ("10.0.0.0/8", "example.com", False),
        ("0.1", "10.0.0.1", False),
        ("fd00::/8", "[fd00::1]", True),
        ("fd00:0::1", "[fd00::1]:6443", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("[fd00::1]:443", "[fd00::1]:6443", False),
        ("", "[::1]", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, server, exempt):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    assert proxy_for(URL(f"https://{server}"), "") == (None if exempt else URL("http://proxy.example:3128"))
