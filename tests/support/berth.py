"""`berth up` as a user runs it."""

import json
import sys
from pathlib import Path

from tests.support.processes import Process, free_port
from tests.support.visitor import ADMIN_PASSWORD, Visitor

BERTH = Path(sys.executable).with_name("berth")


class Berth(Process, Visitor):
    """`policy` is a document. Another one started in the same `folder` finds this one's data."""

    def __init__(self, folder, *arguments, policy=None, env=None):
        folder.mkdir(exist_ok=True)
        self.port, self.data_dir = free_port(), folder / "data"
        self.url = f"http://127.0.0.1:{self.port}"
        command = [BERTH, "up", f"--port={self.port}", f"--data-dir={self.data_dir}", *arguments]
        if policy:
            (folder / "policy.json").write_text(json.dumps(policy))
            command.append(f"--policy={folder / 'policy.json'}")
        env = {"BERTH_ADMIN_PASSWORD": ADMIN_PASSWORD} | (env or {})
        super().__init__(command, folder / f"{self.port}.log", env)

    @property
    def ready(self):
        return self.status("/readyz") == 200

    def wait_until_ready(self):
        self.wait_until(lambda: self.ready)
        return self
