"""The docs' recipe for CI, as printed, with real Helm and a real cluster."""

import os
import re
from pathlib import Path

from tests.builders import node
from tests.support.berth import BERTH
from tests.support.processes import wait_for
from tests.support.programs import program

DOCS = Path(__file__).parents[2] / "docs/forecasts.md"
CHART = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "templates/web.yaml": """
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}-web}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1"}]}
""",
    "templates/test.yaml": """
apiVersion: v1
kind: Pod
metadata: {name: smoke-test, annotations: {helm.sh/hook: test}}
spec: {containers: [{name: test, image: "test:1", resources: {requests: {cpu: 99}}}]}
""",
}


def test_the_recipe_passes_a_release_that_goes_through_and_stops_one_that_does_not(full_cluster, tmp_path):
    [recipe] = re.findall(r"```sh\n([^`]*helm template[^`]*)```", DOCS.read_text())
    (tmp_path / "chart/templates").mkdir(parents=True)
    for name, text in CHART.items():
        (tmp_path / "chart" / name).write_text(text)
    full_cluster.create(node("a"))
    full_cluster.namespace("shop")
    full_cluster.sh("kubectl create quota team -n shop --hard=pods=3")
    wait_for(lambda: full_cluster.request("GET", "/api/v1/namespaces/shop/resourcequotas/team")["status"])
    folders = program("helm").parent, program("kubectl").parent, Path(BERTH).parent, os.defpath

    def run(script, replicas):
        (tmp_path / "chart/values.yaml").write_text(f"replicas: {replicas}")
        return full_cluster.sh(script, folder=tmp_path, env={"PATH": os.pathsep.join(map(str, folders))})

    passed, stopped, broken = run(recipe, 3), run(recipe, 5), run(recipe, "[")
    run("helm template shop ./chart --skip-tests | kubectl apply -n shop -f -", 5)

    assert (passed.returncode, passed.stdout.splitlines()[0]) == (0, "The change goes through."), passed.stderr
    assert (stopped.returncode, "refuses 2 of its 5 pods: exceeded quota" in stopped.stdout) == (3, True)
    assert broken.returncode == 2  # Helm has printed nothing, which must not pass for a change without trouble.
    wait_for(lambda: [pod["status"]["phase"] for pod in full_cluster.pods()] == ["Running"] * 3)
