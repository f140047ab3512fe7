"""The development tools bring libraries with them, which hide one that Berth needs and does not ask for."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.builders import node
from tests.production import deployment as deployment_module
from tests.production.workload import BOUND, leader, place
from tests.support.processes import wait_for
from tests.support.programs import unavailable

ROOT = Path(__file__).parents[2]


def test_production_runs_on_what_the_dockerfile_installs(deployment, control_plane, tmp_path, monkeypatch):
    if not (uv := shutil.which("uv")):
        unavailable("uv is not on the PATH")
    env = os.environ | {"UV_PROJECT_ENVIRONMENT": str(tmp_path / "image")}
    subprocess.run([uv, "sync", "--frozen", "--no-dev"], cwd=ROOT, env=env, check=True)
    monkeypatch.setattr(deployment_module, "BERTH", tmp_path / "image" / "bin" / "berth")

    control_plane.create(node("a"))
    web, worker = deployment.web(), leader(deployment)
    web.wait_until(lambda: web.status("/readyz") == 200)
    with web.websocket(web.log_in()):
        place(control_plane, "web", 1)
        wait_for(lambda: deployment.query(BOUND))
    assert worker.metric("berth_broker_reachable")
    assert (worker.stop(), web.stop()) == (0, 0)
