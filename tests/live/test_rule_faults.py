"""A rule raises an error for one pod, in a whole Berth under load."""

import itertools
import json
from datetime import datetime
from pathlib import Path

from tests.builders import node
from tests.live.load import job
from tests.live.scenarios import lands, refuse
from tests.support.processes import wait_for

FAULTY_RULE = Path(__file__).with_name("faulty_rule")


def failed_attempts(berth):
    """When each was logged."""
    entries = [json.loads(line) for line in berth.output.split("\n")[:-1] if "Could not schedule default/odd" in line]
    return [datetime.fromisoformat(entry["time"]).timestamp() for entry in entries]


def test_the_pod_shows_the_error_and_backs_off_while_the_others_go_on(control_plane, start_berth, load):
    env = {"PYTHONPATH": str(FAULTY_RULE), "BERTH_LOG_FORMAT": "json"}
    berth = start_berth(f"--kubeconfig={control_plane.kubeconfig}", env=env)
    load.start()
    odd = job("odd", labels={"faulty": "yes"})
    assert "a bug in a rule" in refuse(control_plane, odd)
    assert control_plane.condition(odd)["reason"] == "SchedulerError"

    load.settle()
    load.assert_mirrored_by(berth)
    load.assert_no_restart()
    assert control_plane.node_of(odd) is None
    assert "a bug in a rule" in berth.page("/pods/default/odd/", berth.log_in())

    wait_for(lambda: len(failed_attempts(berth)) >= 4)
    waits = [later - earlier for earlier, later in itertools.pairwise(failed_attempts(berth))]
    assert all(wait > backoff / 2 for wait, backoff in zip(waits, (1, 2, 4), strict=False)), waits

    control_plane.create(node("late", allocatable={"cpu": "64"}))
    control_plane.patch(odd, {"metadata": {"labels": {"faulty": None}}})
    assert lands(control_plane, odd) == "late"
