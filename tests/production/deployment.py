"""`berth web` and `berth worker` on one database and one broker, as a platform team runs them."""

import contextlib
import json
import secrets

from prometheus_client.parser import text_string_to_metric_families

from tests.builders import policy
from tests.commands import run_berth
from tests.support.berth import BERTH
from tests.support.processes import Process, free_port
from tests.support.visitor import ADMIN_PASSWORD, Visitor


class Server(Process, Visitor):
    def __init__(self, folder, env, command, port_flag, *arguments):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        log = folder / f"{command}-{self.port}.log"
        super().__init__([BERTH, command, f"{port_flag}={self.port}", *arguments], log, env)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("/metrics").data.decode())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class Deployment(contextlib.ExitStack):
    def __init__(self, folder, postgres, database, valkey, kubeconfig):
        super().__init__()
        self.folder, self.postgres, self.database, self.valkey = folder, postgres, database, valkey
        self.kubeconfig = kubeconfig
        self.env = {
            "DATABASE_URL": postgres.url(database),
            "REDIS_URL": valkey.url,
            "BERTH_SECRET_KEY": secrets.token_hex(32),
            "BERTH_ADMIN_PASSWORD": ADMIN_PASSWORD,
        }

    def run(self, *arguments, **env):
        return run_berth(*arguments, env=self.env | env)

    def query(self, sql):
        return self.postgres.query(sql, self.database)

    def policy_file(self, **settings):
        (file := self.folder / "policy.json").write_text(json.dumps(policy(**settings)))
        return file

    def web(self, **env):
        return self._start(env, "web", "--port")

    def worker(self, *arguments, **env):
        return self._start(env, "worker", "--metrics-port", f"--kubeconfig={self.kubeconfig}", *arguments)

    def _start(self, env, *arguments):
        server = self.enter_context(Server(self.folder, self.env | env, *arguments))
        self.callback(lambda: print(server.output[-4000:]))  # Shown only if the test fails.
        return server
