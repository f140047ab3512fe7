import json

from tests.builders import node, pod, policy
from tests.commands import complaint, query, run_berth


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


def test_a_first_start_that_is_stopped_before_it_has_a_database_still_stores_every_bind(start_berth, control_plane):
    control_plane.create_all([node("a"), *(pod(f"pod-{number}") for number in range(100))])
    slow = policy(clientConnection={"qps": 20, "burst": 1})
    berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}", policy=slow, wait=False)
    berth.wait_until(lambda: control_plane.calls("create", "pods/binding"))

    assert berth.stop() == 0

    bound = [(each["metadata"]["name"], 1) for each in control_plane.pods() if each["spec"].get("nodeName")]
    decisions = query(berth, "SELECT name, revision FROM scheduler_core_decisionrecord WHERE outcome = 'bound'")
    assert sorted(decisions) == sorted(bound)
    ((number, document),) = query(berth, "SELECT id, document_json FROM scheduler_core_policyrevision")
    assert (number, json.loads(document)) == (1, slow)
    assert "Traceback" not in berth.output


def test_a_second_start_obeys_the_stored_pause_before_it_binds(start_berth, control_plane, tmp_path):
    first = start_berth(f"--kubeconfig={control_plane.kubeconfig}", folder=tmp_path)
    first.stop()
    query(first, "UPDATE scheduler_core_controls SET pause = 'binding'")
    control_plane.create_all([node("a"), pod("web")])

    second = start_berth(f"--kubeconfig={control_plane.kubeconfig}", folder=tmp_path)

    assert second.wait_until(lambda: query(second, "SELECT state FROM scheduler_core_podrecord")) == [("queued",)]
    assert not control_plane.calls("create", "pods/binding")


def test_a_first_start_refuses_a_policy_that_would_fight_before_it_writes(control_plane, tmp_path):
    control_plane.create_all([node("a"), pod("web", schedulerName="default-scheduler")])
    (file := tmp_path / "policy.json").write_text(json.dumps(policy({"schedulerName": "default-scheduler"})))
    flags = f"--kubeconfig={control_plane.kubeconfig}", f"--data-dir={tmp_path / 'data'}", f"--policy={file}"

    assert "--replace-default-scheduler" in complaint(run_berth("up", "--port=0", *flags))
    assert not control_plane.calls("create")
