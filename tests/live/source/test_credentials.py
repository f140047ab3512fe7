import asyncio
import json
import sys

import pytest
from kubernetes.aio.config import incluster_config

from scheduler_core.engine.ports import Result
from scheduler_core.errors import BadInput
from scheduler_core.policy.schema import LeaderElection
from scheduler_core.sources.kube import checks
from scheduler_core.sources.kube.target import Target
from tests.builders import node, pod
from tests.live.roles import EVERYTHING, kubeconfig_allowed_to, reading, token_allowed_to
from tests.live.source.harness import as_pod
from tests.support.processes import free_port, wait_for

EXEC_API = "client.authentication.k8s.io/v1"
SECRET = "hunter2"


def plugin(code):
    return {"exec": {"apiVersion": EXEC_API, "command": sys.executable, "args": ["-c", code]}}


def plugin_reading(path):
    answer = {"apiVersion": EXEC_API, "kind": "ExecCredential", "status": {"token": "%s"}}
    return plugin(f"print({json.dumps(answer)!r} % open({str(path)!r}).read().strip())")


@pytest.mark.parametrize("user", [lambda path: {"tokenFile": str(path)}, plugin_reading], ids=["file", "plugin"])
def test_a_refused_token_is_replaced_without_a_restart(control_plane, proxy, start_source, tmp_path, user):
    (token := tmp_path / "token").write_text(f"{control_plane.token}\n")
    leader = start_source(control_plane.write_kubeconfig(tmp_path / "config", proxy.server, user(token))).wait_to_lead()
    proxy.revoked.add(control_plane.token)
    proxy.cut_watches()
    wait_for(lambda: "refused the credentials" in leader.status.problem)

    token.write_text(token_allowed_to(control_plane, "successor", EVERYTHING))
    wait_for(lambda: not leader.status.problem and leader.cache.leading)
    assert leader.write("bind", as_pod(control_plane.create(pod("web"))), "a").result is Result.DONE


def test_a_pod_uses_its_service_account(control_plane, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(control_plane.token)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", tmp_path / "token")
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(control_plane.certificate))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    assert checks.identify(Target(in_cluster=True)).uid


def test_a_client_certificate_is_a_credential(control_plane, tmp_path):
    user = {"client-certificate": str(control_plane.certificate), "client-key": str(control_plane.key)}
    assert checks.identify(Target(control_plane.write_kubeconfig(tmp_path / "config", user=user))).uid


async def test_a_proxy_url_is_tunnelled_through(control_plane, tmp_path):
    asked = []

    async def pipe(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", control_plane.port)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(pipe(reader, server_writer), pipe(server_reader, writer), return_exceptions=True)

    config, port = json.loads(control_plane.kubeconfig.read_text()), free_port()
    config["clusters"][0]["cluster"]["proxy-url"] = f"http://me:pw@127.0.0.1:{port}"
    (tmp_path / "config").write_text(json.dumps(config))
    async with await asyncio.start_server(tunnel, "127.0.0.1", port):
        assert (await asyncio.to_thread(checks.identify, Target(tmp_path / "config"))).uid
    assert asked[0].startswith(f"CONNECT 127.0.0.1:{control_plane.port} ".encode())
    assert b"Proxy-Authorization: Basic bWU6cHc=" in asked[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_cluster_is_known_by_its_system_namespace(control_plane, tmp_path, encoding):
    (tmp_path / "config").write_text(control_plane.kubeconfig.read_text(), encoding)
    uid = control_plane.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    assert checks.identify(Target(tmp_path / "config")) == (control_plane.server, uid, "v1.34.3", "")


def test_a_server_that_is_down_is_a_problem_and_no_error(control_plane, tmp_path):
    target = Target(control_plane.write_kubeconfig(tmp_path / "config", f"https://127.0.0.1:{free_port()}"))
    assert checks.identify(target).problem.startswith("Cannot reach https://127.0.0.1:")
    with pytest.raises(BadInput, match="Cannot reach"):
        checks.list_everything(target)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda text: "", "not a kubeconfig"),
        (lambda text: f"token: {SECRET}: [", "not valid YAML at line 1"),
        (lambda text: '{"contexts": 5, "current-context": "a"}', "not laid out as a kubeconfig"),
        (lambda text: text.replace('"current-context": "test"', '"current-context": "gone"'), "name gone"),
        (lambda text: text.replace('"server"', '"sever"'), "Expected key server"),
        (lambda text: text.replace("https://", ""), "must start with https://"),
        (lambda text: text.replace("server.crt", "missing.crt"), "missing.crt"),
        (lambda text: text.replace("certificate-authority", "ignored"), "does not trust the certificate"),
        (lambda text: text.replace('"token"', '"as": "reader", "token"'), "impersonates"),
        (lambda text: text, "refused the credentials"),
        (lambda text: text.replace('"token"', '"ignored"'), "system:anonymous"),
        (lambda text: text.replace(json.dumps({"token": SECRET}), json.dumps(plugin("exit('log in')"))), "log in"),
    ],
)
def test_a_bad_kubeconfig_gets_one_line_without_its_secret(control_plane, tmp_path, spoil, complaint):
    path = control_plane.write_kubeconfig(tmp_path / "config", user={"token": SECRET})
    path.write_text(spoil(path.read_text()))
    with pytest.raises(BadInput, match=complaint) as raised:
        checks.identify(Target(path))
    assert str(path) in str(raised.value)
    assert SECRET not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_missing_kubeconfig_is_named(tmp_path):
    with pytest.raises(BadInput, match="nowhere: No such file"):
        checks.identify(Target(tmp_path / "nowhere"))


def test_a_narrow_role_lists_what_it_may_and_is_told_what_it_lacks(control_plane):
    control_plane.create_all([node("only"), pod("web")])
    target = Target(kubeconfig_allowed_to(control_plane, "narrow", reading("pods", "nodes")))
    wait_for(lambda: "list pods" not in map(str, checks.missing_permissions(target, LeaderElection(), observe=True)))

    listing = checks.list_everything(target)
    assert [obj.name for obj in listing.objects] == ["only", "web"]
    assert "Service" in listing.forbidden_kinds
    assert checks.identify(target).uid is None
    missing = set(map(str, checks.missing_permissions(target, LeaderElection(), observe=False)))
    assert {"create pods/binding", "update leases.coordination.k8s.io berth in kube-system"} <= missing
