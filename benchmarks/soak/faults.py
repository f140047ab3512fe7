"""Some of the faults of docs/reliability.md. Each lasts at least as long as its `with` block."""

import contextlib
import json
import signal
import time

from benchmarks.soak.churn import QUEUES
from tests.gang_builders import default_policy_with
from tests.live.roles import EVERYTHING, token_allowed_to
from tests.support.processes import wait_for
from tests.support.proxy import BIND, POD_WATCH

SILENT_SECONDS = 40  # Berth notices after 33.


def leads(worker):
    return worker.status("/readyz") == 200 and worker.metric("leader_election_master_status")


class Faults:
    """Only the second worker is ever ended, so that the first shows how memory develops over the whole run."""

    def __init__(self, plane, proxy, deployment):
        self._plane, self._proxy, self._deployment = plane, proxy, deployment
        self._token = deployment.folder / "token"
        self._token.write_text(plane.token)
        user = {"tokenFile": str(self._token)}
        deployment.kubeconfig = plane.write_kubeconfig(deployment.folder / "kubeconfig", proxy.server, user)
        self._policy = deployment.folder / "queues.json"
        self._policy.write_text(json.dumps(default_policy_with(QUEUES)))
        self.veteran, self.mortal = self._new_worker(), self._new_worker()
        self.all = {
            "leader killed": lambda: self._leader_ended(signal.SIGKILL),
            "leader stopped": lambda: self._leader_ended(signal.SIGTERM),
            "leader paused": lambda: self._paused(self.veteran if leads(self.veteran) else self.mortal),
            "API server down": lambda: _down(plane.kill_api_server, plane.start_api_server),
            "429": lambda: self._injected(".", status=429, retry_after=1),
            "500": lambda: self._injected(".", status=500),
            "410": lambda: self._injected(POD_WATCH, status=410, times=2),
            "silent watch": self._silent_watch,
            "answers to binds lost": lambda: self._injected(BIND, arrives=True),
            "binds denied": lambda: self._injected(BIND, status=403),
            "token expired": self._token_expired,
            "database down": lambda: _down(deployment.postgres.stop, deployment.postgres.start),
            "broker down": lambda: _down(deployment.valkey.stop, deployment.valkey.start),
        }

    def _new_worker(self):
        return self._deployment.worker(f"--policy={self._policy}")

    def wait_for_recovery(self):
        for worker in (self.veteran, self.mortal):
            worker.wait_until(lambda worker=worker: worker.status("/readyz") == 200)
        wait_for(lambda: leads(self.veteran) or leads(self.mortal), every=0.5)

    @contextlib.contextmanager
    def _leader_ended(self, number):
        if not leads(self.mortal):
            with self._paused(self.veteran):
                pass
        self.mortal.signal_all(number)
        self.mortal.popen.wait()
        yield
        self.mortal = self._new_worker()

    @contextlib.contextmanager
    def _paused(self, worker):
        worker.signal_all(signal.SIGSTOP)
        wait_for(lambda: leads(self.mortal if worker is self.veteran else self.veteran), every=0.5)
        yield
        worker.signal_all(signal.SIGCONT)

    @contextlib.contextmanager
    def _injected(self, pattern, **how):
        fault = self._proxy.inject(pattern, **how)
        self._proxy.cut_watches()
        yield
        fault.end()

    @contextlib.contextmanager
    def _silent_watch(self):
        with self._injected(POD_WATCH, hold=True):
            end = time.monotonic() + SILENT_SECONDS
            yield
            time.sleep(max(end - time.monotonic(), 0))

    @contextlib.contextmanager
    def _token_expired(self):
        self._proxy.revoked.add(self._token.read_text())
        yield
        self._token.write_text(token_allowed_to(self._plane, f"berth-{len(self._proxy.revoked)}", EVERYTHING))


@contextlib.contextmanager
def _down(stop, start):
    stop()
    yield
    start()
