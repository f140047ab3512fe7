"""`berth web` and `berth worker` on one database and one broker, as a platform team runs them."""

import contextlib
import json
import re
import secrets
from urllib.parse import urlencode

import urllib3
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from tests.builders import policy
from tests.commands import run_berth
from tests.support.berth import ADMIN_PASSWORD, BERTH
from tests.support.processes import PATIENCE, Process, free_port


class Server(Process):
    def __init__(self, folder, env, command, port_flag, *arguments):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        log = folder / f"{command}-{self.port}.log"
        super().__init__([BERTH, command, f"{port_flag}={self.port}", *arguments], log, env)

    def request(self, path, method="GET", **options):
        return urllib3.request(method, self.url + path, timeout=PATIENCE, retries=False, **options)

    def status(self, path):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return self.request(path).status

    def log_in(self):
        """Returns the session's cookie."""
        token = secrets.token_hex(16)
        form = urlencode({"username": "admin", "password": ADMIN_PASSWORD, "csrfmiddlewaretoken": token})
        headers = {"Cookie": f"csrftoken={token}", "Content-Type": "application/x-www-form-urlencoded"}
        response = self.request("/login/", "POST", body=form, headers=headers)
        return re.search(r"sessionid=\w+", response.headers["Set-Cookie"])[0]

    def page(self, path, cookie):
        response = self.request(path, headers={"Cookie": cookie})
        assert response.status == 200
        return response.data.decode()

    def websocket(self, cookie):
        address = f"ws://127.0.0.1:{self.port}/ws/"
        return connect(address, origin=self.url, additional_headers={"Cookie": cookie}, proxy=None, open_timeout=60)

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
