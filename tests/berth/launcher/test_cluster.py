from tests.builders import node, pod
from tests.commands import query


def test_after_a_burst_every_bound_pod_has_its_decision_and_no_credential_is_kept(start_berth, control_plane):
    control_plane.create_all(node(f"node-{number}") for number in range(10))
    control_plane.create_all(pod(f"pod-{number}", requests={"cpu": "10m"}) for number in range(500))
    berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}", env={"BERTH_LOG_LEVEL": "debug"})

    def placements():
        return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in control_plane.pods()}

    berth.wait_until(lambda: all(placements().values()))
    berth.wait_until(lambda: dict(query(berth, "SELECT name, node FROM scheduler_core_podrecord")) == placements())
    assert berth.stop() == 0

    decisions = query(berth, "SELECT name, node FROM scheduler_core_decisionrecord WHERE outcome = 'bound'")
    assert sorted(decisions) == sorted(placements().items())
    assert query(berth, "SELECT sum(bound) FROM scheduler_core_bucket") == [(500,)]
    kept = b"".join(file.read_bytes() for file in [berth.log, *berth.data_dir.rglob("*")] if file.is_file())
    assert control_plane.token.encode() not in kept


def test_an_api_server_that_is_down_at_the_start_is_waited_for(start_berth, control_plane):
    control_plane.kill_api_server()
    berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}", wait=False)
    berth.wait_until(lambda: "Berth is at" in berth.output)

    berth.wait_until(lambda: query(berth, "SELECT 1 FROM scheduler_core_worker WHERE problem != ''"))
    assert not berth.ready

    control_plane.start_api_server()
    berth.wait_until_ready()
