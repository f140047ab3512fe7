"""kubectl and Berth get the same kubeconfig and environment, and ask a real API server who they are."""

import asyncio
import json
import os
import subprocess
import sys
from base64 import b64encode, encodebytes
from types import SimpleNamespace

import pytest
import uvloop
from kubernetes.aio.config import incluster_config

from scheduler_core.errors import BadInput
from scheduler_core.sources.kube.checks import identify
from scheduler_core.sources.kube.client import ApiError, Client, Request
from scheduler_core.sources.kube.credentials import Credentials
from scheduler_core.sources.kube.target import Target
from tests.live.roles import token_allowed_to
from tests.live.source.gateways import Gateways
from tests.live.source.logins import EXEC_API, Certificate, exec_credential, issue, plugin
from tests.support.control_plane import USER
from tests.support.processes import free_port
from tests.support.programs import program

WHO_AM_I = Request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
NOWHERE = f"http://127.0.0.1:{free_port()}"
NOT_LOOPBACK = "0.0.0.0"  # No rule about proxies exempts this address, though it leads to loopback.


@pytest.fixture(scope="module")
def world(shared_control_plane, tmp_path_factory):
    plane, folder = shared_control_plane, tmp_path_factory.mktemp("certificates")
    root = issue(folder, "root", authority=True)
    intermediate = issue(folder, "intermediate", root, authority=True)
    leaf = issue(folder, "leaf", intermediate, hosts="IP:127.0.0.1,IP:::1,DNS:localhost,DNS:api.example")
    (chain := folder / "chain.crt").write_bytes(leaf.file.read_bytes() + intermediate.file.read_bytes())
    carol = issue(folder, "carol", Certificate(plane.certificate, plane.key))
    stranger = issue(folder, "stranger", root)
    with Gateways(plane, chain, leaf.key) as gateways:
        yield SimpleNamespace(
            plane=plane,
            gateways=gateways,
            root=root,
            intermediate=intermediate,
            leaf=leaf,
            carol=carol,
            stranger=stranger,
        )


@pytest.fixture
def ask(world, control_plane, tmp_path, monkeypatch):
    """Gives the answers of kubectl and of Berth: a user, or the text of an error."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)

    def ask_both(cluster=None, user=None, **env):
        config = json.loads(control_plane.write_kubeconfig(tmp_path / "config", user=user).read_text())
        config["clusters"][0]["cluster"] |= cluster or {}
        (path := tmp_path / "config").write_text(json.dumps(config, indent="\t"))
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        world.gateways.proxied.clear()
        world.gateways.authorizations.clear()
        return kubectl_says(path), berth_says(path)

    return ask_both


def kubectl_says(config):
    command = [program("kubectl"), f"--kubeconfig={config}", "--request-timeout=60s", "auth", "whoami", "-o=json"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return done.stderr if done.returncode else json.loads(done.stdout)["status"]["userInfo"]


def berth_says(config):
    async def ask():
        await (credentials := Credentials(Target(config))).load()
        with Client(credentials, 60) as client:
            return json.loads(await client.send(WHO_AM_I))["status"]["userInfo"]

    try:
        user = asyncio.run(ask())  # Commands run on this loop, and the worker on the other.
    except (BadInput, ApiError) as error:
        return str(error)
    assert uvloop.run(ask()) == user
    return user


def both_are(answers, name):
    kubectl, berth = answers
    assert berth == kubectl
    assert berth["username"] == name


def both_refuse(answers, complaint):
    kubectl, berth = answers
    assert isinstance(kubectl, str)
    assert complaint in berth


def trusting(*files):
    bundle = b"".join("# Für die Tests\r\n".encode() + file.read_bytes().replace(b"\n", b"\r\n") for file in files)
    return {"certificate-authority": None, "certificate-authority-data": encodebytes(bundle).decode()}


def gateway(world, path="", host="127.0.0.1"):
    server = f"https://{host}:{world.gateways.ports['gateway']}{path}"
    return {"server": server} | trusting(world.root.file, world.plane.certificate)


def proxy_url(world, scheme="http"):
    return f"{scheme}://me:p%40ss@127.0.0.1:{world.gateways.ports[scheme]}"


@pytest.mark.parametrize("trusted", ["root", "intermediate", "leaf"])
def test_any_certificate_of_the_chain_may_be_the_authority(ask, world, trusted):
    both_are(ask(gateway(world) | trusting(world.carol.file, getattr(world, trusted).file)), USER)


def test_a_server_is_known_by_its_certificate(ask, world):
    both_refuse(ask(gateway(world) | trusting(world.stranger.file)), "does not trust")
    both_refuse(ask(gateway(world) | {"tls-server-name": "other.example"}), "does not trust")
    both_refuse(ask(gateway(world) | {"insecure-skip-tls-verify": True}), "keep one")
    both_refuse(ask(gateway(world) | {"tls-server-name": ".api.example"}), "empty or too long")
    both_refuse(ask(trusting(world.root.key)), "holds no certificate")
    both_are(ask(gateway(world, host=NOT_LOOPBACK) | {"tls-server-name": "api.example"}), USER)
    both_are(ask({"certificate-authority": "", "insecure-skip-tls-verify": True}), USER)


@pytest.mark.parametrize("path", ["/", "/as-prefix/", "/as-moved", "/as-elsewhere", "/as-closing", "/as-hinting"])
def test_a_gateway_may_add_a_path_redirect_or_end_a_body_by_closing(ask, world, path):
    both_are(ask(gateway(world, path)), USER)


def test_a_redirect_leads_neither_in_circles_nor_to_a_server_that_is_not_vouched_for(ask, world):
    both_refuse(ask(gateway(world, "/as-loop")), "redirects more than 10 times")
    both_are(ask(gateway(world, "/as-stranger")), USER)
    unchecked = {"certificate-authority-data": None, "insecure-skip-tls-verify": True}
    # Here Berth is stricter than kubectl, which would send its token on.
    assert "vouches for https://localhost" in ask(gateway(world, "/as-stranger") | unchecked)[1]
    assert "does not start with https://" in ask(gateway(world, "/as-downgrade"))[1]


def test_an_ipv6_address_in_a_kubeconfig_or_a_pod(ask, world, tmp_path, monkeypatch):
    if "ipv6" not in world.gateways.ports:
        pytest.skip("This machine has no IPv6")
    both_are(ask(gateway(world) | {"server": f"https://[::1]:{world.gateways.ports['ipv6']}"}), USER)

    (tmp_path / "token").write_text(world.plane.token)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", tmp_path / "token")
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", world.root.file)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(world.gateways.ports["ipv6"]))
    assert identify(Target(in_cluster=True)).uid


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_no_secret_is_sent_over_plain_http(ask, world, scheme):
    cluster = {"server": f"{scheme}localhost:{world.gateways.ports['plain']}", "certificate-authority": None}
    both_are(ask(cluster, {"token": "secret", "as": "dave"}), "dave")
    assert not world.gateways.authorizations


def test_a_name_and_password_are_sent_to_a_gateway(ask, world):
    ask(gateway(world), {"username": "dave", "password": "pässword"})
    assert world.gateways.authorizations == [f"Basic {b64encode('dave:pässword'.encode()).decode()}"] * 2


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_proxy_url_counts_whatever_the_environment_says(ask, world, scheme, host):
    cluster = gateway(world, host=host) | {"proxy-url": proxy_url(world, scheme)}
    both_are(ask(cluster, HTTPS_PROXY=NOWHERE, NO_PROXY="*"), USER)
    assert world.gateways.proxied == [f"{host}:{world.gateways.ports['gateway']}"] * 3


def test_a_proxy_that_refuses_is_named_without_its_password(ask, world):
    answers = ask({"proxy-url": proxy_url(world).replace("p%40ss", "wrong")})
    both_refuse(answers, f"the proxy http://127.0.0.1:{world.gateways.ports['http']}): the proxy answered 407")


def test_plain_http_goes_through_http_proxy(ask, world):
    cluster = {"server": f"http://{NOT_LOOPBACK}:{world.gateways.ports['plain']}"}
    both_are(ask(cluster, HTTP_PROXY=proxy_url(world), HTTPS_PROXY=NOWHERE), USER)
    assert len(world.gateways.proxied) == 3


@pytest.mark.parametrize(
    ("host", "env", "proxied"),
    [
        (NOT_LOOPBACK, {"HTTPS_PROXY": "{url}", "https_proxy": NOWHERE}, True),
        (NOT_LOOPBACK, {"HTTPS_PROXY": "", "https_proxy": "{bare}"}, True),
        (NOT_LOOPBACK, {"HTTP_PROXY": "{url}", "ALL_PROXY": "{url}"}, False),
        (NOT_LOOPBACK, {"HTTPS_PROXY": "{url}", "NO_PROXY": "example.com, 0.0.0.0"}, False),
        (NOT_LOOPBACK, {"HTTPS_PROXY": "{url}", "no_proxy": "0.0.0.0/8"}, False),
        (NOT_LOOPBACK, {"HTTPS_PROXY": "{url}", "NO_PROXY": "0.0.0.0:{port}"}, False),
        (NOT_LOOPBACK, {"HTTPS_PROXY": "{url}", "NO_PROXY": "0.0.0.0:1,10.0.0.0/8,::/0"}, True),
        (NOT_LOOPBACK, {"HTTPS_PROXY": "{url}", "NO_PROXY": "*"}, False),
        ("127.0.0.1", {"HTTPS_PROXY": "{url}"}, False),
        ("localhost", {"HTTPS_PROXY": "{url}"}, False),
    ],
)
def test_the_environment_names_a_proxy(ask, world, host, env, proxied):
    url, port = proxy_url(world), world.plane.port
    env = {name: value.format(url=url, bare=url.removeprefix("http://"), port=port) for name, value in env.items()}
    both_are(ask({"server": f"https://{host}:{port}", "tls-server-name": "127.0.0.1"}, **env), USER)
    assert world.gateways.proxied == [f"{host}:{port}"] * 3 * proxied


def test_a_token_file_wins_while_it_can_be_read(ask, world, tmp_path):
    (tmp_path / "token").write_text(f"{world.plane.token}\r\n")
    both_are(ask(user={"token": "stale", "tokenFile": "token"}), USER)
    both_are(ask(user={"token": world.plane.token, "tokenFile": "absent"}), USER)


def test_empty_fields_are_absent(ask, world):
    user = dict.fromkeys(["exec", "auth-provider", "as-groups", "as-user-extra", "client-key-data", "extensions"])
    user |= dict.fromkeys(["as", "as-uid", "tokenFile", "username", "client-certificate", "client-key"], "")
    cluster = {"proxy-url": "", "tls-server-name": "", "certificate-authority-data": "", "extensions": None}
    both_are(ask(cluster, user | {"token": world.plane.token}), USER)


def test_a_client_certificate_in_files_or_as_data(ask, world, tmp_path):
    files = {"client-certificate": world.carol.file, "client-key": world.carol.key}
    both_are(ask(user={name: os.path.relpath(file, tmp_path) for name, file in files.items()}), "carol")
    both_are(ask(user={f"{name}-data": b64encode(file.read_bytes()).decode() for name, file in files.items()}), "carol")


def test_impersonation(ask, world):
    extra = {"example.com/Reason %41": ["on call", "drill"]}
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b c"], "as-user-extra": extra}
    both_are(answers := ask(user={"token": world.plane.token} | user), "zoë")
    assert answers[1] == {
        "username": "zoë",
        "uid": "7",
        "groups": ["a", "b c", "system:authenticated"],
        "extra": {"example.com/reason %41": ["on call", "drill"]},
    }
    both_refuse(ask(user={"token": world.plane.token, "as-groups": ["a"]}), "need `as`")


def test_an_oidc_id_token(ask, world):
    login = {"id-token": token_allowed_to(world.plane, "erin"), "idp-issuer-url": NOWHERE, "client-id": "kubectl"}
    both_are(ask(user={"auth-provider": {"name": "oidc", "config": login}}), "system:serviceaccount:default:erin")


def test_a_plugin_gives_a_token_a_certificate_or_both(ask, world):
    def giving(**status):
        return plugin(f"print({exec_credential(**status)!r})")

    both_are(ask(user=giving(**world.carol.exec_status)), "carol")
    both_are(ask(user=giving(token="unknown", **world.carol.exec_status)), "carol")
    both_are(ask(user=giving(token=world.plane.token, **world.stranger.exec_status)), USER)
    both_are(ask(user=plugin("raise SystemExit(1)") | {"token": world.plane.token}), USER)
    both_refuse(ask(user=plugin("", command="./absent", installHint="Get it with brew.")), "Get it with brew.")
    other_version = giving(token=world.plane.token)["exec"] | {"apiVersion": f"{EXEC_API}beta1"}
    both_refuse(ask(user={"exec": other_version}), "the kubeconfig asks for")


@pytest.mark.parametrize("provide", [True, False])
def test_a_plugin_beside_the_kubeconfig_is_told_what_kubectl_tells_it(ask, world, tmp_path, provide):
    (script := tmp_path / "bin" / "login").parent.mkdir()
    script.write_text(
        f"#!{sys.executable} -S\nimport os\n"
        "print(os.environ['KUBERNETES_EXEC_INFO'].strip(), file=open(os.environ['TOLD'], 'a'))\n"
        f"print({exec_credential(token=world.plane.token)!r})\n"
    )
    script.chmod(0o700)
    env = [{"name": "TOLD", "value": str(tmp_path / "told")}]
    user = plugin(
        "", command="bin/login", args=None, env=env, provideClusterInfo=provide, interactiveMode="IfAvailable"
    )
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "n": 1, "none": None}}
    cluster = {"extensions": [extension], "tls-server-name": "127.0.0.1", "disable-compression": True}
    both_are(ask(cluster | {"proxy-url": proxy_url(world)}, user), USER)
    by_kubectl, by_berth = map(json.loads, (tmp_path / "told").read_text().splitlines())
    assert by_berth == by_kubectl
    assert ("cluster" in by_berth["spec"]) == provide
