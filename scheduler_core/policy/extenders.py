"""A policy's `extenders`: HTTP services that kube-scheduler lets filter, score, preempt and bind.

An extender is sent whole pods, with their secrets. So only a policy file can name one, and no revision holds one.
"""

import dataclasses
from base64 import b64decode
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from scheduler_core.framework.arguments import Count, LabelKey, Settings, duration_seconds
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import is_extended
from scheduler_core.policy.errors import PolicyError

DEFAULT_TIMEOUT_SECONDS = 5

Written = Sequence[dict[str, Any]]  # Extenders as a file has them.


class TlsConfig(Settings):
    """Each `data` field is PEM in base64, and takes the place of its file."""

    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: str = ""
    key_data: str = ""
    ca_data: str = ""

    def __post_init__(self) -> None:
        for field, data in (("certData", self.cert_data), ("keyData", self.key_data), ("caData", self.ca_data)):
            try:
                b64decode("".join(data.split()), validate=True)
            except ValueError:
                raise ValueError(f"{field} must be in base64") from None
        if self.insecure and self.has_authority:
            raise ValueError("insecure cannot be used with caFile or caData; keep one")
        if bool(self.cert_file or self.cert_data) != bool(self.key_file or self.key_data):
            raise ValueError("a client certificate and its key must be given together")

    @property
    def has_authority(self) -> bool:
        return bool(self.ca_file or self.ca_data)


class ManagedResource(Settings):
    name: LabelKey
    ignored_by_scheduler: bool = False

    def __post_init__(self) -> None:
        if not is_extended(self.name):
            raise ValueError(f"{self.name} is not an extended resource, such as example.com/gpu")


class ExtenderConfig(Settings):
    url_prefix: str
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    bind_verb: str = ""
    weight: Count = 0
    enable_https: bool = msgspec.field(default=False, name="enableHTTPS")
    tls_config: TlsConfig = msgspec.field(default_factory=TlsConfig)
    http_timeout: str = ""
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.url_prefix)
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            valid = False
        if not valid or url.query or url.fragment or not self.url_prefix.isprintable() or " " in self.url_prefix:
            # The text is not repeated, since it may hold a password.
            raise ValueError("urlPrefix must be a URL without a query, such as https://example.com:8443/scheduler")
        duration_seconds("httpTimeout", self.http_timeout, 0)
        if self.prioritize_verb and self.weight <= 0:
            raise ValueError("prioritizeVerb needs a weight above 0")


@dataclasses.dataclass(frozen=True, eq=False)
class Extender:
    name: str  # Its URL without scheme or login. No other extender of the policy has it.
    config: ExtenderConfig = dataclasses.field(repr=False)  # It may hold keys.

    @property
    def timeout(self) -> float:
        return duration_seconds("httpTimeout", self.config.http_timeout, DEFAULT_TIMEOUT_SECONDS)

    @property
    def trusts_any_certificate(self) -> bool:
        """As in kube-scheduler, `enableHTTPS` turns the check off unless an authority is given."""
        tls = self.config.tls_config
        return tls.insecure or (self.config.enable_https and not tls.has_authority)

    def is_interested(self, pod: Pod) -> bool:
        """A resource counts once a container names it, even with an amount of zero."""
        return not self.config.managed_resources or any(
            resource.name in container.resources.requests or resource.name in container.resources.limits
            for resource in self.config.managed_resources
            for container in (*pod.spec.containers, *pod.spec.init_containers)
        )


def build_extenders(configs: Sequence[ExtenderConfig]) -> tuple[Extender, ...]:
    """In the order in which they are called, which puts the ignorable ones last."""
    extenders: dict[str, Extender] = {}
    managed: set[str] = set()
    for index, config in enumerate(configs):
        if config.bind_verb and any(earlier.bind_verb for earlier in configs[:index]):
            raise PolicyError(f"extenders[{index}].bindVerb", "only one extender may bind")
        for position, resource in enumerate(config.managed_resources):
            if resource.name in managed:
                path = f"extenders[{index}].managedResources[{position}].name"
                raise PolicyError(path, f"{resource.name} is listed twice")
            managed.add(resource.name)
        name = _without_login(config.url_prefix).partition("://")[2].rstrip("/")
        name = f"{name} ({index + 1})" if name in extenders else name
        extenders[name] = Extender(name, config)
    return tuple(sorted(extenders.values(), key=lambda extender: extender.config.ignorable))


def ignored_resources(configs: Sequence[ExtenderConfig]) -> tuple[str, ...]:
    return tuple(each.name for config in configs for each in config.managed_resources if each.ignored_by_scheduler)


def extender_warnings(extenders: Sequence[Extender]) -> Iterator[str]:
    for extender in extenders:
        config = extender.config
        if extender.trusts_any_certificate and not config.tls_config.insecure and config.url_prefix[:5] == "https":
            yield (
                f"The certificate of the extender {extender.name} is not checked, since it has enableHTTPS and no "
                "authority. Give it tlsConfig.caFile."
            )


def written_extenders(document: dict[str, Any]) -> Written:
    return document.get("extenders") or ()


def without_extenders(document: dict[str, Any]) -> dict[str, Any]:
    """What a revision holds of a policy."""
    return {key: value for key, value in document.items() if key != "extenders" or not value}


def with_extenders(document: dict[str, Any], extenders: Written) -> dict[str, Any]:
    """A revision's policy with these extenders, and with no others."""
    return without_extenders(document) | ({"extenders": list(extenders)} if extenders else {})


def without_keys(extenders: Written) -> list[dict[str, Any]]:
    """What may be stored. The extenders must be valid."""
    public: list[dict[str, Any]] = [
        extender | {"urlPrefix": _without_login(extender["urlPrefix"])} for extender in extenders
    ]
    for extender in public:
        if tls := extender.get("tlsConfig"):  # A certificate's PEM often has the key in it too.
            extender["tlsConfig"] = {
                field: value for field, value in tls.items() if not (field.endswith("Data") and value)
            }
    return public


def _without_login(url: str) -> str:
    login, at, _ = urlsplit(url).netloc.rpartition("@")
    return url.replace(login + at, "", 1)
