"""Reads one context of a kubeconfig, as kubectl does.

The `kubernetes` package has a reader too, but that one spends the user's OIDC refresh token, drops impersonation, and
goes on as nobody when a credential plugin fails.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from scheduler_core.errors import BadInput
from scheduler_core.files.documents import read_documents

T = TypeVar("T")

_NOT_A_KUBECONFIG = "it is not a kubeconfig, or has no contexts"


class ClusterEntry(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[dict[str, Any], ...] = ()


class ExecVariable(msgspec.Struct, frozen=True):
    name: str
    value: str = ""


class ExecConfig(msgspec.Struct, rename="camel", frozen=True):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[ExecVariable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(msgspec.Struct):
    name: str = ""
    config: dict[str, str] = {}


class UserEntry(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    exec: ExecConfig | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class ContextEntry(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedEntry(msgspec.Struct):
    name: str = ""
    # Left as they stand, so that a fault in an entry that is not used does no harm.
    cluster: dict[str, Any] = {}
    user: dict[str, Any] = {}
    context: ContextEntry = msgspec.field(default_factory=ContextEntry)
    folder: str = ""  # That of the file which holds the entry. Its relative paths start there.


class _Kubeconfig(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    contexts: tuple[_NamedEntry, ...] = ()
    clusters: tuple[_NamedEntry, ...] = ()
    users: tuple[_NamedEntry, ...] = ()


class KubeContext(NamedTuple):
    """The data of every certificate and key is filled in, whether the kubeconfig holds it or names its file."""

    name: str
    cluster: ClusterEntry
    user: UserEntry
    folder: Path  # The user's relative paths start here.
    namespace: str = ""


def read_context(path: Path, name: str | None, merged_with: Sequence[Path] = ()) -> KubeContext:
    """Raises ValueError or OSError, with a message that never quotes a secret."""
    config = _read_merged((path, *merged_with))
    if not (contexts := _by_name(config.contexts, "contexts")):
        raise ValueError(_NOT_A_KUBECONFIG)
    if not (name := name or config.current_context):
        raise ValueError(f"it has no current-context; choose one with --context: {', '.join(contexts)}")
    if name not in contexts:
        raise ValueError(f"it has no context with the name {name}, only {', '.join(contexts)}")
    context = contexts[name].context
    if not (named_cluster := _by_name(config.clusters, "clusters").get(context.cluster)):
        raise ValueError(f"it has no cluster with the name {context.cluster!r}, which the context {name} uses")
    named_user = _by_name(config.users, "users").get(context.user, _NamedEntry())  # `kubectl proxy` needs no user.
    cluster = _convert(named_cluster.cluster, ClusterEntry, f"the cluster {context.cluster} is wrong")
    user = _convert(named_user.user, UserEntry, f"the user {context.user} is wrong")

    cluster.certificate_authority_data = _data(
        cluster.certificate_authority_data, Path(named_cluster.folder), cluster.certificate_authority
    )
    folder = Path(named_user.folder)
    user.client_certificate_data = _data(user.client_certificate_data, folder, user.client_certificate)
    user.client_key_data = _data(user.client_key_data, folder, user.client_key)
    return KubeContext(name, cluster, user, folder, context.namespace)


def _read_merged(paths: Sequence[Path]) -> _Kubeconfig:
    """The first file that sets the current context, or has an entry of some name, decides it."""
    merged = _Kubeconfig()
    for path in paths:
        try:
            config = _convert(_as_go_reads(_read_document(path)), _Kubeconfig, "it is not laid out as a kubeconfig")
        except ValueError as error:
            raise ValueError(f"{path}: {error}" if len(paths) > 1 else error) from None
        for entry in (*config.clusters, *config.users):
            entry.folder = str(path.absolute().parent)
        merged = _Kubeconfig(
            merged.current_context or config.current_context,
            _with_new_names(merged.contexts, config.contexts),
            _with_new_names(merged.clusters, config.clusters),
            _with_new_names(merged.users, config.users),
        )
    return merged


def _with_new_names(known: tuple[_NamedEntry, ...], more: tuple[_NamedEntry, ...]) -> tuple[_NamedEntry, ...]:
    names = {entry.name for entry in known}
    return (*known, *(entry for entry in more if entry.name not in names))


def _read_document(path: Path) -> dict[str, Any]:
    try:
        documents = read_documents(path.read_bytes(), "")
    except OSError as error:
        raise ValueError(error.strerror) from None
    except BadInput as error:
        line = re.search(r"line \d+", str(error))  # The rest of that message may quote a token.
        raise ValueError(f"it is not valid YAML{f' at {line[0]}' if line else ''}") from None
    if not isinstance(document := documents[0] if documents else {}, dict):
        raise ValueError(_NOT_A_KUBECONFIG)
    return document


def _convert(fields: dict[str, Any], kind: type[T], complaint: str) -> T:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{complaint}: {error}") from None


def _as_go_reads(value: Any, key: str = "") -> Any:
    """Go takes a field that is null as absent, and accepts base64 that is broken into lines."""
    if isinstance(value, dict) and key != "extension":  # An extension is passed on to a credential plugin unchanged.
        return {name: _as_go_reads(each, name) for name, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_as_go_reads(each) for each in value]
    return "".join(value.split()) if isinstance(value, str) and key.endswith("-data") else value


def _by_name(entries: tuple[_NamedEntry, ...], what: str) -> dict[str, _NamedEntry]:
    named: dict[str, _NamedEntry] = {}
    for entry in entries:
        if named.setdefault(entry.name, entry) != entry:
            raise ValueError(f"two of its {what} have the name {entry.name}")
    return named


def _data(given: bytes, folder: Path, file: str) -> bytes:
    return given or ((folder / file).read_bytes() if file else b"")
