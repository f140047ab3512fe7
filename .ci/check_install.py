"""Installs Berth outside the checkout, and checks its explanation of a pod, its kubectl plugin and its pages."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import urllib3

from tests.builders import node, pod
from tests.support.processes import Process, free_port
from tests.support.programs import program


def check_explain(berth):
    Path("dump.json").write_text(json.dumps({"kind": "List", "items": [node("a"), pod("big", requests={"cpu": "6"})]}))
    (explained,) = json.loads(subprocess.check_output([berth, "explain", "dump.json", "--output=json"]))["pods"]
    assert explained["message"].startswith("0/1 nodes are available: 1 Insufficient cpu."), explained


def check_kubectl_plugin(folder):
    path = f"{folder}{os.pathsep}{os.defpath}"
    usage = subprocess.check_output([program("kubectl"), "berth", "dump", "--help"], env={"PATH": path}, text=True)
    assert usage.startswith("usage: kubectl berth dump"), usage


def check_pages(berth):
    port = free_port()

    def get(path):
        return urllib3.request("GET", f"http://127.0.0.1:{port}{path}", timeout=60)

    with Process([berth, "up", f"--port={port}", "--data-dir=data"], Path("log")) as process:
        process.wait_until(lambda: "Berth is at" in process.output and get("/readyz").status == 200)
        sheets = re.findall(r'href="(/static/[^"]+\.css)', get("/login/").data.decode())
        assert sheets, "The login page names no style sheet."
        for sheet in [*sheets, "/static/admin/css/base.css"]:
            assert get(sheet).headers["Content-Type"].startswith("text/css"), sheet
        assert process.stop() == 0, process.output


def main(requirement):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, "venv"], check=True)
        subprocess.run(["uv", "pip", "install", "--quiet", "--python", "venv/bin/python", requirement], check=True)
        berth = Path("venv/bin/berth").resolve()
        check_explain(berth)
        check_kubectl_plugin(berth.parent)
        check_pages(berth)
    print(f"Works when installed from {requirement}")


if __name__ == "__main__":
    main(sys.argv[1])
