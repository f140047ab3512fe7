"""Observe mode, with a read-only role, beside the real kube-scheduler."""

from tests.builders import node, pod
from tests.commands import query
from tests.live.roles import kubeconfig_allowed_to, reading
from tests.live.scenarios import lands
from tests.support.processes import Process, wait_for
from tests.support.programs import program

THEIRS = {"schedulerName": "default-scheduler"}


def test_it_explains_another_schedulers_work_and_writes_nothing(control_plane, start_berth, tmp_path):
    control_plane.create_all([node("small"), node("large", allocatable={"cpu": "32"})])
    berth = start_berth("--observe", f"--kubeconfig={kubeconfig_allowed_to(control_plane, 'reader', reading('*'))}")
    control_plane.create_all(
        [pod("fits", requests={"cpu": "8"}, **THEIRS), pod("huge", requests={"cpu": "64"}, **THEIRS), pod("unserved")]
    )

    def decisions(name, outcome):
        sql = f"SELECT node, message FROM scheduler_core_decisionrecord WHERE name = '{name}' AND outcome = '{outcome}'"
        return wait_for(lambda: query(berth, sql))

    decisions("huge", "unschedulable")
    flags = [f"--kubeconfig={control_plane.kubeconfig}", "--secure-port=0", "--leader-elect=false"]
    with Process([program("kube-scheduler"), *flags], tmp_path / "kube-scheduler.log"):
        assert lands(control_plane, pod("fits")) == "large"
        theirs = wait_for(lambda: control_plane.refusal_of(pod("huge")))

    assert decisions("fits", "reconstructed")[0][0] == "large"
    assert decisions("huge", "unschedulable")[0][1].split(". ")[0].rstrip(".") == theirs.split(". ")[0]
    assert decisions("unserved", "would-fit")
    assert control_plane.node_of(pod("unserved")) is None
    assert {call.verb for call in control_plane.calls() if call.user.endswith(":reader")} == {"get", "list", "watch"}
