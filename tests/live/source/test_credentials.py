import itertools
import json
import os
import pty
import signal
import subprocess
from base64 import urlsafe_b64encode
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes.aio.config import incluster_config

from scheduler_core.engine.ports import Result
from scheduler_core.errors import BadInput
from scheduler_core.policy.schema import LeaderElection
from scheduler_core.sources.kube import checks, credential_plugin, credentials
from scheduler_core.sources.kube.target import Target
from tests.builders import node, pod
from tests.commands import run_berth
from tests.live.roles import EVERYTHING, kubeconfig_allowed_to, reading, token_allowed_to
from tests.live.source.harness import as_pod
from tests.live.source.logins import Certificate, exec_credential, issue, plugin
from tests.support.berth import BERTH
from tests.support.processes import free_port, wait_for

SECRET = "hunter2"


def plugin_reading(path):
    return plugin(f"print({exec_credential(token='%s')!r} % open({str(path)!r}).read().strip())")


def as_user(user):
    return lambda text: text.replace(json.dumps({"token": SECRET}), json.dumps(user))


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


def test_a_certificate_from_a_plugin_is_replaced_before_it_expires(control_plane, start_source, tmp_path, monkeypatch):
    monkeypatch.setattr(credential_plugin, "SHORTEST_USE_SECONDS", 0)
    authority = Certificate(control_plane.certificate, control_plane.key)

    def hand_out(name, life):
        pair = issue(tmp_path, name, authority, group="system:masters")
        expiry = (datetime.now(UTC) + life).isoformat()
        (tmp_path / "draft").write_text(exec_credential(**pair.exec_status, expirationTimestamp=expiry))
        (tmp_path / "draft").replace(tmp_path / "answer")

    def binds_as(name):
        source.write("bind", as_pod(control_plane.create(pod(f"web-{next(numbers)}"))), "a")
        return name in {call.user for call in control_plane.calls("create", "pods/binding")}

    hand_out("first", timedelta(seconds=1))
    user, numbers = plugin(f"print(open({str(tmp_path / 'answer')!r}).read())"), itertools.count()
    source = start_source(control_plane.write_kubeconfig(tmp_path / "config", user=user)).wait_to_lead()
    wait_for(lambda: binds_as("first"))
    hand_out("second", timedelta(hours=1))
    wait_for(lambda: binds_as("second"), every=0.3)  # The server still accepts the first, so no 401 prompts this.


def test_a_plugin_runs_once_for_many_questions_and_again_when_refused(control_plane, proxy, tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text(control_plane.token)
    target = Target(control_plane.write_kubeconfig(tmp_path / "config", proxy.server, plugin_reading(token)))
    assert checks.identify(target).uid
    token.unlink()  # A second run would fail.
    assert checks.identify(target).uid

    monkeypatch.setattr(credentials, "RENEW_AT_MOST_EVERY", 0)
    proxy.revoked.add(control_plane.token)
    token.write_text(token_allowed_to(control_plane, "successor", EVERYTHING))
    assert checks.identify(target).version


def test_a_plugin_that_fails_is_heard(control_plane, tmp_path):
    config = control_plane.write_kubeconfig(
        tmp_path / "config", user=plugin("raise SystemExit('Run cloud login first')")
    )
    done = run_berth("explain", f"--kubeconfig={config}")
    assert done.returncode == 2
    assert "Run cloud login first\n" in done.stderr
    assert "failed with exit status 1" in done.stderr


def test_a_plugin_can_ask_at_the_terminal_of_berth_up(control_plane, tmp_path):
    user = plugin(f"import sys; print('Code?', file=sys.stderr); print({exec_credential(token='%s')!r} % input())")
    user["exec"]["interactiveMode"] = "Always"
    config = control_plane.write_kubeconfig(tmp_path / "config", user=user)
    command = [BERTH, "up", "--observe", "--port=0", f"--kubeconfig={config}", f"--data-dir={tmp_path / 'data'}"]
    keyboard, terminal = pty.openpty()
    with (log := tmp_path / "log").open("w") as output:
        berth = subprocess.Popen(command, stdin=terminal, stdout=output, stderr=output, start_new_session=True)
    try:
        wait_for(lambda: "Code?" in log.read_text() or berth.poll() is not None)
        os.write(keyboard, f"{control_plane.token}\n".encode())
        wait_for(lambda: control_plane.calls("watch", "pods") or berth.poll() is not None)
        assert (log.read_text().count("Code?"), berth.poll()) == (1, None), log.read_text()
    finally:
        os.killpg(berth.pid, signal.SIGKILL)
        berth.wait()
        os.close(keyboard)
        os.close(terminal)


def test_an_oidc_login_is_followed_but_never_refreshed(control_plane, proxy, start_source, tmp_path):
    def log_in(token):
        """As kubectl leaves the file. The issuer is the proxy, which notes every request."""
        login = {"id-token": token, "refresh-token": SECRET, "idp-issuer-url": f"{proxy.server}/issuer"}
        user = {"auth-provider": {"name": "oidc", "config": login | {"client-id": "kubectl"}}}
        return control_plane.write_kubeconfig(tmp_path / "config", proxy.server, user)

    expired = f"e30.{urlsafe_b64encode(json.dumps({'exp': 1}).encode()).decode().rstrip('=')}.c2ln"
    advice = f"id-token has expired. To renew it: kubectl --kubeconfig={tmp_path}/config --context=test version"
    before = log_in(expired).read_text()
    with pytest.raises(BadInput, match=advice):
        checks.identify(Target(tmp_path / "config"))
    assert (tmp_path / "config").read_text() == before

    leader = start_source(log_in(control_plane.token)).wait_to_lead()
    log_in(expired)
    proxy.revoked.add(control_plane.token)
    proxy.cut_watches()
    wait_for(lambda: advice in leader.status.problem)
    log_in(token_allowed_to(control_plane, "successor", EVERYTHING))
    wait_for(lambda: not leader.status.problem and leader.cache.leading)
    assert not proxy.count(r"\w+ /issuer")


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
        (lambda text: text.replace('"server"', '"sever"'), "has no server"),
        (lambda text: text.replace("https://", ""), "must start with https://"),
        (lambda text: text.replace("server.crt", "missing.crt"), "missing.crt"),
        (lambda text: text.replace("certificate-authority", "ignored"), "does not trust the certificate"),
        (lambda text: text.replace('"token"', '"as-groups": ["a"], "token"'), "need `as`"),
        (lambda text: text.replace('"server"', f'"proxy-url": "ftp://me:{SECRET}@localhost", "server"'), "proxy-url"),
        (lambda text: text.replace('"current-context": "test"', '"current-context": ""'), "--context: test"),
        (as_user({"token": [SECRET]}), "the user test is wrong"),
        (as_user({"token": f"{SECRET}\r\nImpersonate-User: root"}), "line break"),
        (as_user({"tokenFile": "absent"}), "absent: No such file"),
        (as_user({"client-certificate-data": "aGk=", "client-key-data": "aGk="}), "not a matching"),
        (as_user({"auth-provider": {"name": "gcp"}}), "use a credential plugin"),
        (as_user({"auth-provider": {"name": "oidc", "config": {"refresh-token": SECRET}}}), "missing. To renew it"),
        (as_user(plugin("", command="./absent", installHint="Get it\nwith brew.")), "not installed. Get it with brew"),
        (as_user(plugin(f"print({SECRET!r})")), "printed no ExecCredential"),
        (as_user(plugin(f"print({exec_credential()!r})")), "neither a token nor"),
        (as_user(plugin("", interactiveMode="Always")), "not a terminal"),
        (lambda text: text, "refused the credentials"),
        (lambda text: text.replace('"token"', '"ignored"'), "system:anonymous"),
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
