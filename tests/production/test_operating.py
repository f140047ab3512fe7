import json
import re
from pathlib import Path

import yaml
from celery import Celery

from scheduler_core.worker.app import TASK_QUEUE
from tests.builders import node, pod
from tests.commands import complaint, run_berth
from tests.support.processes import wait_for

ALERTS = Path(__file__).parents[2] / "deploy/alerts.yaml"


def test_tasks_stay_off_the_leader_for_as_long_as_another_worker_is_warm(deployment, control_plane):
    def takers():
        """Which workers are handed five tasks. A worker names in its log a task that it does not know."""
        names = [f"probe-{next(numbers)}." for _ in range(5)]
        for name in names:
            sender.send_task(name, queue=TASK_QUEUE)
        leader.wait_until(lambda: all(name in leader.output + standby.output for name in names))
        return {worker for worker in (leader, standby) for name in names if name in worker.output}

    numbers = iter(range(1_000_000))
    leader = deployment.worker()
    leader.wait_until(control_plane.lease_holder)
    standby = deployment.worker()
    standby.wait_until(lambda: standby.status("/readyz") == 200)
    with Celery(broker=deployment.valkey.url, fixups=[], set_as_current=False) as sender:
        wait_for(lambda: takers() == takers() == {standby})
        assert takers() == {standby}

        standby.stop()
        assert takers() == {leader}


def test_a_worker_waits_for_its_migration_then_logs_json_and_serves_what_the_alerts_ask_for(deployment, control_plane):
    control_plane.create_all([node("a"), node("b", ready="False"), pod("fits"), pod("big", requests={"cpu": "64"})])
    empty = deployment.postgres.url(deployment.postgres.create_database())
    worker = deployment.worker(DATABASE_URL=empty, BERTH_LOG_FORMAT="json")
    worker.wait_until(lambda: "berth migrate" in worker.output)

    assert "Log in as admin" in deployment.run("migrate", DATABASE_URL=empty).stdout
    worker.wait_until(lambda: worker.status("/readyz") == 200)

    wait_for(lambda: worker.metric("scheduler_schedule_attempts_total", result="scheduled", profile="berth") == 1)
    wait_for(lambda: worker.metric("berth_status_updates_total", result="written") >= 1)
    wait_for(lambda: worker.metric("scheduler_pending_pods") == 1)
    assert (worker.metric("berth_nodes", state="Ready"), worker.metric("berth_nodes", state="NotReady")) == (1, 1)
    expressions = " ".join(rule["expr"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"])
    asked = set(re.findall(r"\b(?:berth|scheduler|leader)_\w+", expressions))
    served = set(re.findall(r"^\w+", worker.request("/metrics").data.decode(), re.MULTILINE))
    assert set() < asked <= served
    assert any(entry.get("leading") for entry in [json.loads(line) for line in worker.output.splitlines()])


def test_a_worker_refuses_to_run_without_an_election(deployment, control_plane):
    file = deployment.policy_file(leaderElection={"leaderElect": False})

    done = deployment.run("worker", f"--kubeconfig={control_plane.kubeconfig}", f"--policy={file}")

    assert "leaderElect" in complaint(done)


def test_the_doctor_passes_a_sound_deployment(deployment, control_plane):
    done = deployment.run("doctor", f"--kubeconfig={control_plane.kubeconfig}")

    assert done.returncode == 0, done
    subjects = ["database", "broker", "policy", "cluster", "release", "permissions"]
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [["ok", subject] for subject in subjects]


def test_the_doctor_names_each_fault_and_its_remedy(deployment, control_plane, tmp_path):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "weak", "namespace": "default"}}
    control_plane.create(account)
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "weak", user={"token": control_plane.token_of(account)})
    deployment.valkey.stop()
    empty = deployment.postgres.url(deployment.postgres.create_database())

    done = deployment.run("doctor", f"--kubeconfig={kubeconfig}", DATABASE_URL=empty)

    assert (done.returncode, done.stderr) == (1, "")
    for said in ("Run `berth migrate`", "Check REDIS_URL", "May not create pods/binding", "needed to place pods"):
        assert said in done.stdout


def test_a_backup_restores_as_the_manual_says(postgres, migrated_template):
    restored = postgres.create_database()

    postgres.run("pg_dump", "--format=custom", "--file=berth.dump", postgres.url(migrated_template))
    postgres.run("pg_restore", "--no-owner", f"--dbname={postgres.url(restored)}", "berth.dump")

    done = run_berth("migrate", env={"DATABASE_URL": postgres.url(restored)})
    assert done.stdout == "The database is up to date.\n", done.stderr
    assert postgres.query("SELECT username FROM auth_user", restored) == [("admin",)]
