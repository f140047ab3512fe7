"""The API server, a bind or a token fails under load."""

import pytest

from scheduler_core.objects.kinds import KINDS
from tests.builders import node
from tests.live.load import ROOM, job
from tests.live.roles import EVERYTHING, token_allowed_to
from tests.live.scenarios import lands, place, refuse
from tests.support.processes import wait_for
from tests.support.proxy import BIND, NODE_WATCH, POD_WATCH, WATCH


@pytest.fixture
def berth(proxy, start_berth):
    return start_berth(f"--kubeconfig={proxy.kubeconfig}")


def test_the_server_restarts(control_plane, start_berth, load):
    berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}")
    load.start()
    control_plane.kill_api_server()
    wait_for(lambda: "trouble with the cluster: Cannot reach" in berth.output)
    control_plane.start_api_server()
    load.settle()
    wait_for(lambda: "has the cluster again" in berth.output)
    load.assert_mirrored_by(berth)
    load.assert_no_restart()


def test_the_server_answers_429_500_and_410_and_answers_to_binds_are_lost(proxy, berth, load):
    load.start()
    faults = [
        proxy.inject(POD_WATCH, status=410, times=2),
        proxy.inject(BIND, arrives=True, times=10),
        proxy.inject(BIND, status=504, times=10),
        proxy.inject(".", status=429, retry_after=1, times=40),
        proxy.inject(".", status=500, times=40),
    ]
    proxy.cut_watches()
    load.settle()
    load.assert_mirrored_by(berth)
    load.assert_no_restart()
    assert all(fault.hits for fault in faults)


def test_after_410_the_room_of_what_was_deleted_unseen_is_used(control_plane, proxy, berth, load):
    place(control_plane, job("doomed"))
    control_plane.create(node("doomed", unschedulable=True))
    load.start()
    load.wait_for_binds(30)
    away = proxy.inject(WATCH, status=503)
    proxy.cut_watches()
    wait_for(lambda: away.hits >= len(KINDS))
    control_plane.delete(job("doomed"))
    control_plane.delete(node("doomed"))

    proxy.inject(POD_WATCH, drop="DELETED")
    proxy.inject(NODE_WATCH, drop="DELETED")
    gone = [proxy.inject(watch, status=410, times=1) for watch in (POD_WATCH, NODE_WATCH)]
    away.end()
    load.settle()
    load.assert_mirrored_by(berth)
    load.assert_no_restart()
    assert all(fault.hits for fault in gone)


def test_a_bind_that_times_out_keeps_its_room_and_is_sent_again(control_plane, proxy, berth, load):
    slow_bind = "POST .*/slow/binding"
    stuck = proxy.inject(slow_bind, hold=True)
    control_plane.create(job("slow"))
    wait_for(lambda: stuck.hits)
    load.start()
    load.hurry()  # Pods now wait for the one room that is reserved.
    wait_for(lambda: proxy.count(slow_bind) > 1)
    load.wait_for_binds(ROOM - 1)

    stuck.end()  # The bind that was given up arrives too.
    lands(control_plane, job("slow"))
    load.settle()
    load.assert_mirrored_by(berth)
    load.assert_no_restart()


def test_a_watch_goes_silent(proxy, berth, load):
    load.start()
    silence = proxy.inject(POD_WATCH, hold=True, times=1)
    load.settle()
    load.assert_mirrored_by(berth)
    load.assert_no_restart()
    assert silence.hits


def test_the_token_expires_and_is_replaced(control_plane, proxy, start_berth, load, tmp_path):
    (token := tmp_path / "token").write_text(control_plane.token)
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "kubeconfig", proxy.server, {"tokenFile": str(token)})
    berth = start_berth(f"--kubeconfig={kubeconfig}")
    successor = token_allowed_to(control_plane, "successor", EVERYTHING)
    load.start()
    proxy.revoked.add(control_plane.token)
    token.write_text(successor)
    load.settle()
    load.assert_no_restart()
    assert control_plane.token not in berth.output
    assert successor not in berth.output


def test_binds_that_are_denied_or_overtaken_give_their_room_back(control_plane, proxy, berth, load):
    proxy.inject("POST .*/denied/binding", status=403)
    stuck = proxy.inject("POST .*/(deleted|recreated|stolen)/binding", hold=True)
    assert "injected 403" in refuse(control_plane, job("denied"))
    assert control_plane.condition(job("denied"))["reason"] == "SchedulerError"
    control_plane.create_all(map(job, ("deleted", "recreated", "stolen")))
    wait_for(lambda: stuck.hits >= 3)
    load.start()

    control_plane.delete(job("deleted"))
    control_plane.delete(job("recreated"))
    control_plane.create(job("recreated", nodeSelector={"late": "yes"}))
    control_plane.bind(job("stolen"), "elsewhere")
    stuck.end()
    wait_for(lambda: control_plane.refusal_of(job("recreated")))
    load.settle()
    load.assert_no_restart()
    assert control_plane.node_of(job("denied")) is None

    control_plane.create(node("late", {"late": "yes"}, allocatable={"cpu": "64"}))
    assert lands(control_plane, job("recreated")) == "late"
