import json
import os
import re
import signal
import stat

from django.contrib.auth.hashers import PBKDF2PasswordHasher

from tests.builders import node, pod
from tests.commands import children_of, complaint, has_ended, query, run_berth
from tests.support.berth import BERTH
from tests.support.processes import Process, free_port, wait_for


def test_the_first_start_tells_a_random_password_and_the_second_does_not(start_berth, tmp_path):
    first = start_berth(folder=tmp_path, env={"BERTH_ADMIN_PASSWORD": ""})
    assert f"Berth is at {first.url}/" in first.output
    password = re.search(r"only this once: (\S+)", first.output)[1]
    ((name, stored),) = query(first, "SELECT username, password FROM auth_user")
    assert name == "admin"
    assert PBKDF2PasswordHasher().verify(password, stored)
    for private in ("", "secret-key", "berth.sqlite3"):
        assert stat.S_IMODE((first.data_dir / private).stat().st_mode) & 0o077 == 0
    assert "Another Berth is using" in complaint(run_berth("up", "--port=0", f"--data-dir={first.data_dir}"))

    children = children_of(first)
    first.signal_all(signal.SIGINT)  # As a terminal does on Ctrl-C.
    assert first.popen.wait(60) == 0
    assert all(map(has_ended, children.values()))
    assert not re.search("Traceback|WARNING|ERROR|killed", first.output)
    assert query(first, "SELECT stopped FROM scheduler_core_worker") == [(1,)]

    second = start_berth(folder=tmp_path)
    assert "Log in" not in second.output
    assert second.stop() == 0


def test_ctrl_c_stops_one_that_a_script_started_in_the_background(start_berth):
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # As a shell does for `berth up &`.
    try:
        berth = start_berth()
    finally:
        signal.signal(signal.SIGINT, handler)

    berth.signal_all(signal.SIGINT)
    assert berth.popen.wait(60) == 0
    assert "started again" not in berth.output


def test_a_child_that_crashes_is_started_again_and_none_outlives_a_killed_launcher(start_berth):
    berth = start_berth()
    before = children_of(berth)
    started = query(berth, "SELECT started_at FROM scheduler_core_worker")
    for pid in before.values():
        os.kill(pid, signal.SIGKILL)

    berth.wait_until(lambda: query(berth, "SELECT started_at FROM scheduler_core_worker") not in ([], started))
    berth.wait_until_ready()
    after = children_of(berth)
    assert after.keys() == {"web", "worker"}

    berth.popen.kill()
    wait_for(lambda: all(map(has_ended, after.values())))
    assert query(berth, "SELECT stopped FROM scheduler_core_worker") == [(1,)]


def test_with_no_cluster_named_it_runs_the_demo_whatever_the_environment_offers(start_berth, control_plane):
    elsewhere = f"127.0.0.1:{control_plane.port}"
    offers = {"DATABASE_URL": f"postgres://{elsewhere}/other", "REDIS_URL": f"redis://{elsewhere}"}
    berth = start_berth(env=offers | {"KUBECONFIG": str(control_plane.kubeconfig)})

    berth.wait_until(lambda: query(berth, "SELECT id FROM scheduler_core_decisionrecord"))
    assert query(berth, "SELECT source, broker_problem FROM scheduler_core_worker") == [("demo", "")]
    assert not control_plane.calls()
    send = "from scheduler_core.worker.app import app; app.send_task('a-probe')"
    run_berth("shell", "--no-imports", "--command", send, env={"BERTH_DATA_DIR": str(berth.data_dir)})
    berth.wait_until(lambda: "a-probe" in berth.output)  # The worker names a task that it does not know.

    berth.stop()
    refusal = run_berth("up", "--port=0", f"--data-dir={berth.data_dir}", f"--kubeconfig={control_plane.kubeconfig}")
    assert "it belongs to the demo" in complaint(refusal)


def test_a_piped_dump_is_explained_and_left_as_it_is(tmp_path):
    items = [node("a"), pod("big", requests={"cpu": "6"}, schedulerName="default-scheduler")]
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": items}))
    command = ["sh", "-c", f'exec "$0" up --from - --port={free_port()} --data-dir=data < dump.json', BERTH]

    with Process(command, tmp_path / "log", cwd=tmp_path) as berth:
        berth.data_dir = tmp_path / "data"
        berth.wait_until(lambda: "It observes the dump from standard input" in berth.output)
        decisions = berth.wait_until(lambda: query(berth, "SELECT name, cause FROM scheduler_core_decisionrecord"))
        assert decisions == [("big", "Insufficient cpu")]
        assert berth.stop() == 0
