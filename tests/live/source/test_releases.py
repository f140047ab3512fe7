import subprocess

import pytest

from scheduler_core.engine.ports import Result, StatusUpdate
from scheduler_core.policy.loading import load_policy
from scheduler_core.sources.kube import version
from tests.builders import pod
from tests.commands import run_berth
from tests.live.source.harness import as_pod
from tests.support.processes import wait_for
from tests.support.programs import program


def told(source):
    return [each.git_version for each in source.cache.objects["ServerVersion"].values()]


def test_the_version_is_known_before_leading_and_follows_an_upgrade(proxy, start_source, monkeypatch):
    monkeypatch.setattr(version, "POLL_SECONDS", 0.05)
    proxy.inject("GET /version", delay=0.5)
    source = start_source().wait_to_lead()
    assert told(source) == ["v1.34.3"]
    proxy.inject("GET /version", status=200, body={"gitVersion": "v1.35.1"})
    wait_for(lambda: told(source) == ["v1.35.1"])
    assert source.status.kubernetes_version == "v1.35.1"


def test_a_server_that_does_not_tell_its_version_is_still_served(proxy, start_source):
    proxy.inject("GET /version", status=403)
    assert told(start_source().wait_to_lead()) == []


def test_the_doctor_warns_of_a_newer_server(control_plane, proxy, tmp_path):
    proxy.inject("GET /version", status=200, body={"gitVersion": "v1.38.0"})
    done = run_berth("doctor", "--observe", f"--kubeconfig={proxy.kubeconfig}", f"--data-dir={tmp_path}")
    assert done.returncode == 0
    assert "warn release      Kubernetes 1.38 is newer than the releases that Berth knows" in done.stdout


def test_a_nomination_alone_writes_no_condition(control_plane, leader):
    web = control_plane.create(pod("web"))
    assert leader.write("write_status", as_pod(web), StatusUpdate("", "", "a"), True).result is Result.DONE
    status = control_plane.get(web)["status"]
    assert (status["nominatedNodeName"], status.get("conditions")) == ("a", None)


@pytest.mark.parametrize("gates", ["", "AllAlpha=true,AllBeta=true"])
def test_the_configuration_that_kube_scheduler_prints_is_accepted(control_plane, tmp_path, gates):
    printed = tmp_path / "config.yaml"
    flags = f"--kubeconfig={control_plane.kubeconfig}", "--secure-port=0", f"--feature-gates={gates}"
    subprocess.run([program("kube-scheduler"), *flags, f"--write-config-to={printed}"], check=True, timeout=60)
    policy = load_policy(str(printed))
    assert (list(policy.profiles), policy.warnings) == (["default-scheduler"], ())
    assert bool(policy.profiles["default-scheduler"].plugins["VolumeBinding"].args.shape) == bool(gates)
