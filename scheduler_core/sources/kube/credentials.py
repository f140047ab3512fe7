"""Where the API server is, how to recognise it and how to log in, kept fresh. Nothing here writes a kubeconfig."""

import asyncio
import contextlib
import logging
import math
import re
import shlex
import ssl
import tempfile
import time
from base64 import b64encode, urlsafe_b64decode
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from yarl import URL

from scheduler_core.errors import BadInput
from scheduler_core.sources.kube.credential_plugin import plugin_credential
from scheduler_core.sources.kube.kubeconfig import ClusterEntry, KubeContext, UserEntry, read_context
from scheduler_core.sources.kube.proxies import proxy_for
from scheduler_core.sources.kube.target import Target

log = logging.getLogger(__name__)

REREAD_SECONDS = 60  # A token in a file is replaced without notice.
RENEW_AT_MOST_EVERY = 1.0
PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


class Login(NamedTuple):
    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    renew_at: float = math.inf


class Credentials:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.server = ""
        self.cluster = ClusterEntry()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Replaced by another object when a certificate changes.
        self.headers = ""  # Those of the login and of impersonation, as lines of HTTP.
        self.problem = ""  # Why the last renewal failed.
        self._context_name = target.context
        self._tls_inputs: tuple[bool, bytes, bytes, bytes] | None = None
        self._renew_at = math.inf
        self._renewed_at = -math.inf
        self._renewal: asyncio.Task[None] | None = None

    async def load(self, refused: bool = False) -> None:
        """Raises BadInput with a message that never quotes a secret."""
        try:
            context = self._read_context()
            server = _server_of(context.cluster)
            if self.server not in ("", server):
                raise ValueError(f"it now names {server}, not {self.server}")
            proxy_for(URL(server), context.cluster.proxy_url)  # A wrong proxy is bad input, not a server that is down.
            # Like kubectl, send no secret over plain HTTP.
            login = await self._log_in(context, refused) if server.startswith("https:") else Login()
            headers = _header_lines(login.authorization, context.user)
            cluster = context.cluster
            inputs = cluster.insecure_skip_tls_verify, cluster.certificate_authority_data, login.certificate, login.key
            tls = self.tls if inputs == self._tls_inputs else tls_context(*inputs)
        except OSError as error:
            file = error.filename or tempfile.gettempdir()
            raise BadInput(f"Cannot use {self.target}: {file}: {error.strerror}") from None
        except ValueError as error:
            raise BadInput(f"Cannot use {self.target}: {' '.join(str(error).split())}") from None
        self.server, self.cluster, self.headers, self.tls, self._tls_inputs = server, cluster, headers, tls, inputs
        # A later `kubectl config use-context` must not move a running scheduler to another cluster.
        self._context_name = context.name
        self._renew_at, self.problem = min(login.renew_at, time.time() + REREAD_SECONDS), ""

    async def renew(self, refused: bool = False) -> None:
        """Loads again, once for all the requests that were refused together. A failure keeps the old credentials."""
        idle = self._renewal is None or self._renewal.done()
        if idle and time.monotonic() - self._renewed_at >= RENEW_AT_MOST_EVERY:
            self._renewal = asyncio.create_task(self._renew(refused))
        if self._renewal:
            await asyncio.shield(self._renewal)  # A request that gives up must not end a login that is under way.

    async def keep_fresh(self) -> None:
        try:
            while True:
                await asyncio.sleep(RENEW_AT_MOST_EVERY)
                if time.time() >= self._renew_at:
                    await self.renew()
        finally:
            if self._renewal:
                self._renewal.cancel()

    async def _renew(self, refused: bool) -> None:
        try:
            await self.load(refused)
        except BadInput as error:
            if str(error) != self.problem:
                log.warning("%s", error)
            self._renew_at, self.problem = time.time() + REREAD_SECONDS, str(error)
        self._renewed_at = time.monotonic()

    def _read_context(self) -> KubeContext:
        if self.target.in_cluster:
            return _service_account()
        if self.target.kubeconfig is None:
            raise BadInput("No cluster was named: give --kubeconfig or --in-cluster")
        return read_context(Path(self.target.kubeconfig).expanduser(), self._context_name, self.target.merged_with)

    async def _log_in(self, context: KubeContext, refused: bool) -> Login:
        """In kubectl's order: what the kubeconfig states, then an auth-provider, and a plugin only if there is none."""
        user = context.user
        login = Login(_stated_authorization(context), user.client_certificate_data, user.client_key_data)
        if user.auth_provider and not login.authorization:
            return login._replace(authorization=f"Bearer {self._id_token(context)}")
        if user.exec and not (login.authorization or login.certificate):
            max_age = RENEW_AT_MOST_EVERY if refused else math.inf
            status, _, renew_at = await plugin_credential(user.exec, context.cluster, context.folder, max_age)
            certificate, key = status.client_certificate_data or "", status.client_key_data or ""
            return Login(_bearer(status.token or ""), certificate.encode(), key.encode(), renew_at)
        return login

    def _id_token(self, context: KubeContext) -> str:
        """Only kubectl may refresh it: a refresh token works once, and its successor has to be saved in the file."""
        provider = context.user.auth_provider
        assert provider
        if provider.name != "oidc":
            raise ValueError(f"kubectl no longer has the auth-provider {provider.name}; use a credential plugin")
        token = provider.config.get("id-token", "").strip()
        if not token or _expiry_of(token) <= time.time():
            flags = self.target._replace(context=context.name).kubectl_flags
            command = shlex.join(["kubectl", *flags, "version"])
            raise ValueError(f"its OIDC id-token {'has expired' if token else 'is missing'}. To renew it: {command}")
        return token


def _service_account() -> KubeContext:
    # The import takes about a second, which only a pod has to spend.
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.config import ConfigException, load_incluster_config

    found = Configuration()
    try:
        load_incluster_config(found, try_refresh_token=False)  # type: ignore[no-untyped-call]
    except ConfigException as error:
        raise ValueError(error) from None
    cluster = ClusterEntry(found.host, certificate_authority_data=Path(found.ssl_ca_cert or "").read_bytes())
    return KubeContext("", cluster, UserEntry(token=found.api_key["BearerToken"].partition(" ")[2]), Path())


def _server_of(cluster: ClusterEntry) -> str:
    if not (server := cluster.server.strip().rstrip("/")):
        raise ValueError("its cluster has no server")
    if "://" not in server and not (cluster.certificate_authority_data or cluster.insecure_skip_tls_verify):
        server = f"http://{server}"  # As in localhost:8001, for `kubectl proxy`.
    scheme, _, rest = server.partition("://")
    if scheme.lower() not in ("https", "http") or not (url := URL(server)).host:
        raise ValueError("the cluster's server must start with https://")
    if url.user or url.password:
        raise ValueError("the cluster's server holds a login; give it as the user's username and password")
    return f"{scheme.lower()}://{rest}"


def _stated_authorization(context: KubeContext) -> str:
    user, token = context.user, context.user.token
    if user.token_file:
        with contextlib.suppress(*([OSError] if token else [])):  # The token stands in for a file that cannot be read.
            token = (context.folder / user.token_file).read_text("utf-8-sig").strip() or token
    if not token and user.username:
        return f"Basic {b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
    return _bearer(token)


def _bearer(token: str) -> str:
    return f"Bearer {token.strip()}" if token else ""


def _expiry_of(token: str) -> float:
    """The `exp` claim of a JSON Web Token. If there is none to read, the server is left to judge the token."""
    try:
        return float(msgspec.json.decode(urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (LookupError, TypeError, ValueError):
        return math.inf


def _header_lines(authorization: str, user: UserEntry) -> str:
    if not user.as_user and (user.as_uid or user.as_groups or user.as_user_extra):
        raise ValueError("as-uid, as-groups and as-user-extra need `as`, the user to impersonate")
    headers = [("Authorization", authorization), ("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers = [(name, value) for name, value in headers if value]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    for name, value in headers:
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise ValueError(f"the value for the header {name} holds a line break or another control character")
    return "".join(f"{name}: {value}\r\n" for name, value in headers)


def tls_context(insecure: bool, authorities: bytes, certificate: bytes, key: bytes) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts any certificate of a bundle, not only a root.
    if insecure and authorities:
        raise ValueError("its cluster has both a certificate-authority and insecure-skip-tls-verify; keep one")
    if insecure:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif not authorities:
        tls.load_default_certs()
    else:
        for each in PEM_CERTIFICATE.findall(authorities):
            with contextlib.suppress(ssl.SSLError):  # Go passes over a damaged one too.
                tls.load_verify_locations(cadata=each.decode())
        if not tls.cert_store_stats()["x509"]:
            raise ValueError("its certificate-authority holds no certificate in PEM form")
    if certificate:
        with (
            tempfile.NamedTemporaryFile() as file
        ):  # `ssl` takes a key only from a file. No one else can read this one.
            file.write(certificate + b"\n" + key)
            file.flush()
            try:
                tls.load_cert_chain(file.name, password="")  # With no password given, OpenSSL would ask for one.
            except ssl.SSLError:
                raise ValueError("its client certificate and key are not a matching, unencrypted PEM pair") from None
    return tls
