"""A database belongs to the cluster of its first worker, and has one worker at a time that writes to it."""

import pytest

from scheduler_core.policy.schema import LeaderElection
from scheduler_core.sources.kube.permissions import needed_permissions
from tests.builders import node
from tests.commands import complaint
from tests.live.roles import kubeconfig_allowed_to, reading, token_allowed_to
from tests.production.workload import leader
from tests.support.control_plane import ControlPlane
from tests.support.processes import PATIENCE

NODES = "SELECT name FROM scheduler_core_noderecord"
OWNER = "SELECT address, uid FROM scheduler_core_ownerrecord"


@pytest.fixture
def other_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("other-plane")) as plane:
        yield plane


def test_another_cluster_is_refused_until_the_database_forgets_its_own(deployment, control_plane, other_plane):
    control_plane.create(node("ours"))
    other_plane.create(node("theirs"))
    first, other = leader(deployment), f"--kubeconfig={other_plane.kubeconfig}"

    said = complaint(deployment.run("worker", other, "--policy=pack"))
    examined = deployment.run("doctor", other)

    for words in (f"belongs to the cluster at {control_plane.server}", "own DATABASE_URL", "migrate --forget-cluster"):
        assert words in said and words in examined.stdout
    assert examined.returncode == 1
    assert deployment.query("SELECT count(*) FROM scheduler_core_policyrevision") == [(1,)]
    assert not other_plane.lease_holder()

    first.wait_until(lambda: deployment.query(NODES) == [("ours",)])
    first.stop()
    assert deployment.run("migrate", "--forget-cluster").returncode == 0
    deployment.worker(other).wait_until(lambda: deployment.query(NODES) == [("theirs",)])
    assert other_plane.server in complaint(deployment.run("worker", f"--kubeconfig={control_plane.kubeconfig}"))


def test_an_observer_reaches_the_same_cluster_by_another_address(deployment, control_plane, proxy, tmp_path):
    leader(deployment).stop()
    ((_, uid),) = deployment.query(OWNER)
    rules = [
        {"apiGroups": [may.group], "resources": [may.resource], "verbs": [may.verb]}
        | ({"resourceNames": [may.name]} if may.name else {})
        for may in needed_permissions(LeaderElection(), observe=True)
    ]
    user = {"token": token_allowed_to(control_plane, "observer", *rules)}
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "observer", proxy.server, user)
    down = proxy.inject("GET", status=503)

    observer = deployment.worker("--observe", f"--kubeconfig={kubeconfig}")
    observer.wait_until(lambda: "waits for the cluster" in observer.output)
    down.end()

    observer.wait_until(lambda: observer.status("/readyz") == 200)
    assert deployment.query(OWNER) == [(proxy.server, uid)]


def test_a_worker_that_may_not_tell_its_cluster_exits_and_names_the_permission(deployment, control_plane):
    kubeconfig = kubeconfig_allowed_to(control_plane, "narrow", reading("*") | {"verbs": ["list", "watch"]})

    done = deployment.run("worker", "--observe", f"--kubeconfig={kubeconfig}")

    assert "get namespaces kube-system" in complaint(done)
    assert deployment.query(OWNER) == []


def test_a_worker_outlasts_the_denials_of_a_server_that_is_starting(deployment, proxy):
    denied = proxy.inject("GET /api/v1/namespaces/kube-system$", status=403, times=2)

    worker = deployment.worker("--observe", f"--kubeconfig={proxy.kubeconfig}")

    worker.wait_until(lambda: deployment.query(OWNER))
    assert denied.hits == 2


def test_the_database_does_not_forget_a_cluster_whose_workers_run(deployment):
    worker = leader(deployment)
    worker.wait_until(lambda: deployment.query("SELECT name FROM scheduler_core_worker"))

    done = deployment.run("migrate", "--forget-cluster")

    assert done.returncode == 2
    assert "Stop them" in done.stderr
    assert deployment.query(OWNER)


def test_a_worker_with_another_lease_waits_until_the_old_ones_have_stopped(deployment, control_plane):
    old = leader(deployment)
    old.wait_until(lambda: deployment.query("SELECT name FROM scheduler_core_worker"))

    new = deployment.worker(f"--policy={deployment.policy_file(leaderElection={'resourceName': 'renamed'})}")
    new.wait_until(lambda: "They use another Lease" in new.output)

    assert not control_plane.lease_holder("renamed")
    old.stop()
    new.wait_until(lambda: control_plane.lease_holder("renamed"))


def test_a_second_observer_waits_for_the_first(deployment):
    first = deployment.worker("--observe")
    first.wait_until(lambda: deployment.query("SELECT name FROM scheduler_core_worker"))

    second = deployment.worker("--observe")
    second.wait_until(lambda: "record everything twice" in second.output)

    assert len(deployment.query("SELECT name FROM scheduler_core_worker")) == 1
    first.stop()
    second.wait_until(lambda: second.status("/readyz") == 200)


def test_an_observer_never_records_beside_a_scheduler(deployment):
    first = deployment.worker("--observe")
    first.wait_until(lambda: "observes, and changes nothing" in first.output)

    scheduler = leader(deployment)
    assert first.popen.wait(PATIENCE) == 2
    assert "now records in the same database" in first.output

    second = deployment.worker("--observe")
    second.wait_until(lambda: "record everything twice" in second.output)
    scheduler.stop()
    second.wait_until(lambda: second.status("/readyz") == 200)
