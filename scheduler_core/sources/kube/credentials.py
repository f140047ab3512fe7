"""Where the API server is and how to prove who we are, as the `kubernetes` package reads it, kept fresh."""

import asyncio
import logging
import math
import ssl
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from kubernetes.aio.client import Configuration
from kubernetes.aio.config import ConfigException, kube_config, load_incluster_config
from yarl import URL

from scheduler_core.errors import BadInput
from scheduler_core.sources.kube.target import Target

log = logging.getLogger(__name__)

REREAD_SECONDS = 60  # A token in a file is replaced without notice.
RENEW_AT_MOST_EVERY = 1.0
PLUGIN_SECONDS = 120  # Time enough to log in through a browser.


class Credentials:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.server = ""
        self.proxy: URL | None = None
        self.tls_server_name: str | None = None
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.authorization = ""
        self._context = target.context
        self._loaded_at = 0.0
        self._good_for: float = REREAD_SECONDS
        self._renewing = asyncio.Lock()

    async def load(self) -> None:
        """Raises BadInput with a message that never quotes a secret."""
        self._loaded_at = time.monotonic()
        settings = Configuration()
        try:
            if self.target.in_cluster:
                load_incluster_config(settings, try_refresh_token=False)  # type: ignore[no-untyped-call]
            else:
                await self._read_kubeconfig(settings)
            self._adopt(settings)
        except (ConfigException, OSError, ValueError) as error:
            raise BadInput(f"Cannot use {self.target}: {' '.join(str(error).split())}") from None
        except (TypeError, AttributeError, KeyError):
            raise BadInput(f"Cannot use {self.target}: it is not laid out as a kubeconfig") from None

    async def renew(self) -> None:
        """Loads again, once for all the requests that were refused together. A failure keeps what there is."""
        async with self._renewing:
            if time.monotonic() - self._loaded_at >= RENEW_AT_MOST_EVERY:
                try:
                    await self.load()
                except BadInput as error:
                    self._good_for = REREAD_SECONDS
                    log.warning("%s", error)

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(RENEW_AT_MOST_EVERY)
            if time.monotonic() - self._loaded_at > self._good_for:
                await self.renew()

    async def _read_kubeconfig(self, settings: Configuration) -> None:
        if self.target.kubeconfig is None:
            raise BadInput("No cluster was named: give --kubeconfig or --in-cluster")
        path = Path(self.target.kubeconfig).expanduser()
        folder = str(path.absolute().parent)
        loader = _Loader(_parse(path), self._context, config_base_path=folder)  # type: ignore[no-untyped-call]
        await loader.load_and_set(settings)
        # A later `kubectl config use-context` must not move a running scheduler to another cluster.
        self._context = loader.current_context["name"]
        self._good_for = loader.good_for

    def _adopt(self, settings: Configuration) -> None:
        if not self.server:
            self.proxy = URL(settings.proxy) if settings.proxy else None
            if self.proxy and self.proxy.scheme != "http":
                raise ValueError("its proxy-url must start with http://")
            self.server, self.tls_server_name = settings.host, settings.tls_server_name
        elif settings.host != self.server:
            raise ValueError(f"it now names {settings.host}, not {self.server}")
        if not settings.verify_ssl:
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        elif settings.ssl_ca_cert:
            self.tls.load_verify_locations(settings.ssl_ca_cert)
        else:
            self.tls.load_default_certs()
        if settings.cert_file:
            self.tls.load_cert_chain(settings.cert_file, settings.key_file)
        self.authorization = " ".join(settings.api_key.get("BearerToken", "").split())


def _parse(path: Path) -> Any:
    try:
        document = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise ValueError(error.strerror) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)  # The error's own text quotes the line, which may be a token.
        raise ValueError(f"it is not valid YAML{f' at line {mark.line + 1}' if mark else ''}") from None
    if not isinstance(document, dict) or not document.get("contexts"):
        raise ValueError("it is not a kubeconfig, or has no contexts")
    return document


class _Loader(kube_config.KubeConfigLoader):
    """Fails where the package would log an error and go on as nobody, or to localhost."""

    good_for: float = REREAD_SECONDS

    async def load_and_set(self, client_configuration: Configuration) -> None:
        server = URL(self._cluster["server"])  # type: ignore[index]
        if server.scheme not in ("https", "http") or not server.host:
            raise ValueError("the cluster's server must start with https://")
        if self._user and "as" in self._user:
            raise ValueError("it impersonates another user, and Berth would act with the rights of the real one")
        await super().load_and_set(client_configuration)  # type: ignore[no-untyped-call]

    async def load_from_exec_plugin(self) -> bool:
        failures: list[logging.LogRecord] = []

        def intercept(record: logging.LogRecord) -> bool:
            failures.append(record)
            return False

        kube_config.logger.addFilter(intercept)
        try:
            async with asyncio.timeout(PLUGIN_SECONDS):
                await super().load_from_exec_plugin()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise ValueError(f"its credential plugin gave no answer in {PLUGIN_SECONDS} s") from None
        finally:
            kube_config.logger.removeFilter(intercept)
        if failures:
            raise ValueError(f"its credential plugin failed: {failures[0].getMessage()}")
        # A plugin may be slow or ask for a login, so it runs again only when its token ages or is refused.
        expiry: datetime | None = getattr(self, "exec_plugin_expiry", None)
        self.good_for = max(0.8 * (expiry.timestamp() - time.time()), 5) if expiry else math.inf
        return True
