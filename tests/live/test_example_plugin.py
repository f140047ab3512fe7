"""The walk-through of docs/plugins.md: the example is built and installed, and its rule shows wherever a rule does."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import berth.plugins
from tests.advising import deployment
from tests.builders import enabling, node, pod, policy
from tests.commands import complaint, run_berth
from tests.live.scenarios import lands, place, refuse
from tests.support.programs import program, unavailable

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/pods-per-app"
CLUSTER, POLICY = EXAMPLE / "cluster.yaml", EXAMPLE / "policy.yaml"
WALK_THROUGH = (ROOT / "docs/plugins.md").read_text()
REASON = "node(s) had enough pods of the app"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a Berth that has the package."""
    if not (uv := shutil.which("uv")):
        unavailable("uv is not on the PATH")
    wheels, site = tmp_path_factory.mktemp("wheels"), tmp_path_factory.mktemp("site")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", wheels, EXAMPLE], check=True)
    install = uv, "pip", "install", "--quiet", f"--python={sys.executable}", f"--target={site}"
    subprocess.run([*install, *wheels.glob("*.whl")], check=True)
    return {"PYTHONPATH": str(site)}


def test_the_docs_show_the_example_and_list_every_name():
    assert (EXAMPLE / "berth_pods_per_app.py").read_text() in WALK_THROUGH
    listed = re.search(r"^\| `berth.plugins` \|(.*)", (ROOT / "docs/public-interface.md").read_text(), re.MULTILINE)[1]
    assert sorted(re.findall(r"`(\w+)`", listed)) == sorted(berth.plugins.__all__)


def test_explain_prints_what_the_docs_say(installed):
    command = "explain", CLUSTER, f"--policy={POLICY}", "--pod=shop/web-2"
    assert "unknown plugin 'PodsPerApp'" in complaint(run_berth(*command))
    done = run_berth(*command, env=installed)
    assert "$ kubectl label node node-1 example.com/pods-per-app=2" in done.stdout
    assert done.stdout in WALK_THROUGH


def test_a_forecast_obeys_it(installed, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(deployment("api", 3)))
    flags = f"--policy={POLICY}", f"--apply={tmp_path / 'api.json'}", "--output=json"
    forecast = json.loads(run_berth("simulate", CLUSTER, *flags, env=installed).stdout)
    assert [each["cause"] for each in forecast["pending"] if each["name"].startswith("api")] == [REASON] * 2


def test_the_doctor_lists_it(installed, tmp_path):
    done = run_berth("doctor", f"--data-dir={tmp_path}", env=installed)
    assert "ok   plugin       PodsPerApp, of berth-pods-per-app 1.0.0" in done.stdout


def test_it_schedules_and_shows_in_the_admin_and_its_fix_works(installed, control_plane, start_berth, tmp_path):
    control_plane.create(node("node-1"))
    cluster = f"--kubeconfig={control_plane.kubeconfig}"
    running = start_berth(cluster, policy=yaml.safe_load(POLICY.read_text()), env=installed)
    first, second = pod("web-1", {"app": "web"}), pod("web-2", {"app": "web"})
    control_plane.create(first)
    assert lands(control_plane, first) == "node-1"
    assert REASON in refuse(control_plane, second)

    form = running.page("/admin/scheduler_core/policyrevision/add/?preset=default", running.log_in())
    for text in ("From berth-pods-per-app 1.0.0", "Limits how many pods of one app", "p0-PodsPerApp-args-appLabel"):
        assert text in form

    done = run_berth("explain", cluster, f"--policy={POLICY}", "--output=json", env=installed)
    command = json.loads(done.stdout)["pods"][0]["fixes"][0]["command"]
    shell = {"PATH": str(program("kubectl").parent), "HOME": str(tmp_path)}
    subprocess.run(["/bin/sh", "-c", command], env=shell, check=True)
    assert lands(control_plane, second) == "node-1"


HANGS = """
import time
from berth.plugins import FilterPlugin

class Hangs(FilterPlugin):
    def filter(self, pod, nodes):
        time.sleep(3600)
"""


def test_a_plugin_that_hangs_holds_up_no_other_profile(control_plane, start_berth, tmp_path):
    (info := tmp_path / "site/hangs-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: hangs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[berth.plugins]\nHangs = hangs:Hangs\n")
    (info.parent / "hangs.py").write_text(HANGS)
    control_plane.create(node("node-1"))
    profiles, env = policy(enabling(Hangs={}), {"schedulerName": "other"}), {"PYTHONPATH": str(info.parent)}
    running = start_berth(f"--kubeconfig={control_plane.kubeconfig}", policy=profiles, env=env)
    for index in range(20):
        control_plane.create(pod(f"judged-{index}"))
    assert place(control_plane, pod("bystander", schedulerName="other")) == "node-1"
    assert "plugin Hangs is too slow" in refuse(control_plane, pod("last"))
    assert "The plugin Hangs is too slow: filter did not return within 2 s" in running.output
    assert "Lost the Lease" not in running.output
