"""What the command says about its input."""

import json
import os
import subprocess
import sys

import pytest

from berth.cli import main
from tests.builders import node, pod, policy


def test_warnings_about_files_leave_the_json_whole(tmp_path, capsys):
    (tmp_path / "cluster.json").write_text(json.dumps([node("a"), pod("web")]))
    (tmp_path / "version.json").write_text('{"major": "1"}')

    assert main(["explain", str(tmp_path), "-o", "json"]) == 0

    out, err = capsys.readouterr()
    assert [one["name"] for one in json.loads(out)["pods"]] == ["web"]
    assert "berth: warning: skipped 1 file that holds no Kubernetes objects" in err


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a limit on the address space.")
@pytest.mark.parametrize(("line", "message"), [("y", "this is not JSON or YAML"), ("a: b", "too large for the memory")])
def test_an_endless_stream_is_refused_in_one_line(line, message):
    script = 'ulimit -v 700000; yes "$1" | "$2" -m berth explain -'
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each of NumPy's threads takes address space.
    done = subprocess.run(
        ["sh", "-c", script, "sh", line, sys.executable], capture_output=True, text=True, env=environment, check=False
    )

    assert done.returncode == 2
    assert done.stderr.startswith("berth: standard input: ")
    assert message in done.stderr


def test_a_policys_warning_reaches_the_terminal(explain, tmp_path):
    file = tmp_path / "policy.json"
    file.write_text(json.dumps(policy({"plugins": {"score": {"disabled": [{"name": "SelectorSpread"}]}}})))

    status, _, err = explain([node("a"), pod("web")], "--policy", str(file))

    assert status == 0
    assert "berth: warning: The profile berth disables 'SelectorSpread'" in err


@pytest.mark.parametrize(("other_namespace", "warned"), [("default", True), ("kube-system", False)])
def test_a_dump_of_one_namespace_is_called_incomplete(explain, other_namespace, warned):
    worker = node("a")
    worker["status"]["images"] = [{"names": ["pause:3.10"], "sizeBytes": 1}]
    placed = [pod("db", on="a"), pod("agent", on="a", meta={"namespace": other_namespace})]

    _, out, _ = explain([worker, *placed, pod("web")])

    assert ("All the pods are in the namespace default" in out) is warned
