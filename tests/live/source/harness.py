"""A KubeSource on its own thread, feeding a cache that only remembers what it is told."""

import asyncio
import contextlib
import threading
from collections import defaultdict
from concurrent.futures import Future

import msgspec
import uvloop

from scheduler_core.objects.pod import Pod
from scheduler_core.policy.schema import ClientConnection, LeaderElection
from scheduler_core.sources.kube.clients import Clients
from scheduler_core.sources.kube.source import KubeSource
from scheduler_core.sources.kube.target import Target
from tests.support.processes import PATIENCE, wait_for


def as_pod(manifest):
    return msgspec.convert(manifest, Pod)


class Mirror:
    def __init__(self):
        self.objects = defaultdict(dict)
        self.unavailable = {}
        self.leading = False
        self.terms = []  # The pods as they were at the start of each.

    def apply(self, obj):
        self.objects[type(obj).__name__][obj.name] = obj

    def remove(self, obj):
        self.objects[type(obj).__name__].pop(obj.name, None)

    def replace(self, kind, objects):
        for obj in objects:
            self.apply(obj)
            yield
        self.objects[kind.__name__] = {obj.name: obj for obj in objects}

    def set_unavailable(self, kind, why):
        self.unavailable[kind.__name__] = why

    def lead(self):
        self.terms.append(dict(self.objects["Pod"]))
        self.leading = True

    def stand_by(self):
        self.leading = False

    def names(self, kind="Pod"):
        return set(self.objects[kind].copy())


class RunningSource:
    def __init__(self, kubeconfig, observe=False, qps=-1, burst=0, **election):
        self.cache = Mirror()
        limits = ClientConnection(qps=qps, burst=burst)
        self._loop = uvloop.new_event_loop()
        clients = self._loop.run_until_complete(Clients.of(Target(kubeconfig)))
        self.source = KubeSource(clients, limits, LeaderElection(**election), observe)
        self.error = None
        self._task = self._loop.create_task(self.source.run(self.cache))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def status(self):
        return self.source.status

    def wait_to_lead(self):
        wait_for(lambda: self.cache.leading or self.error)
        assert not self.error
        return self

    def call(self, function, *arguments):
        self._loop.call_soon_threadsafe(function, *arguments)

    def start_write(self, method, *arguments):
        reply = Future()
        self.call(getattr(self.source.api, method), *arguments, reply.set_result)
        return reply

    def write(self, method, *arguments):
        return self.start_write(method, *arguments).result(PATIENCE)

    def stop(self):
        if self._thread.is_alive():
            self.call(self._task.cancel)
            self._thread.join()

    def _run(self):
        try:
            with contextlib.suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._task)
        except Exception as error:
            self.error = error
        finally:
            self._loop.close()
