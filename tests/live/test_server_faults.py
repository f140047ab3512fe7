"""The API server, a bind or a token fails under load."""

import pytest

from tests.builders import node
from tests.live.load import job
from tests.live.roles import EVERYTHING, token_allowed_to
from tests.live.scenarios import lands, refuse
from tests.support.processes import wait_for
from tests.support.proxy import BIND, POD_WATCH


@pytest.fixture
def berth(proxy, start_berth):
    return start_berth(f"--kubeconfig={proxy.kubeconfig}")


def test_the_server_restarts(control_plane, start_berth, load):
    berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}")
    load.start()
    control_plane.kill_api_server()
    control_plane.start_api_server()
    load.settle()
    load.assert_mirrored_by(berth)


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
    assert all(fault.hits for fault in faults)


def test_a_watch_goes_silent(proxy, berth, load):
    load.start()
    silence = proxy.inject(POD_WATCH, hold=True, times=1)
    load.settle()
    load.assert_mirrored_by(berth)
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
    control_plane.delete(job("stolen"))
    load.settle()
    assert control_plane.node_of(job("denied")) is None

    control_plane.create(node("late", {"late": "yes"}, allocatable={"cpu": "64"}))
    assert lands(control_plane, job("recreated")) == "late"
