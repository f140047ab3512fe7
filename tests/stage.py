"""The real engine on a sandbox, recorded by the real writer, in time that the caller moves."""

import time
from datetime import timedelta

import msgspec
from django.utils import timezone

from scheduler_core.engine.scheduler import Scheduler
from scheduler_core.models import Controls, Worker
from scheduler_core.models.changes import announce_change
from scheduler_core.models.policy_files import import_policy
from scheduler_core.policy.loading import parse_policy, read_policy
from scheduler_core.sources.sandbox.source import SandboxSource
from scheduler_core.worker.rechecker import Rechecker
from tests.builders import decode
from tests.writer import Writer

WORKER = "worker-1"


class Stage:
    """Its clock starts `ago` seconds in the past. `source` makes a SandboxSource of a clock."""

    def __init__(self, *manifests, policy=None, observe=False, ago=600, source=None):
        self.now = time.time() - ago
        self.source = source(self.clock) if source else SandboxSource([], self.clock)
        self.world = self.source.world
        self.observe = observe
        document = policy or read_policy("default")
        revision = import_policy(None, first=document).pk
        self.scheduler = Scheduler(parse_policy(document), self.source.api, self.clock, revision, observe)
        self._writer = Writer()
        self._put(manifests)
        self.source.start(self.scheduler)
        self.settle()

    def clock(self):
        return self.now

    def put(self, *manifests):
        self._put(manifests)
        self.settle()

    def delete(self, *manifests):
        for obj in map(decode, manifests):
            self.world.delete(self.world.get(type(obj), obj.key))
        self.settle()

    def wait(self, seconds, step=1):
        end = self.now + seconds
        while self.now < end:
            self.now += step
            self._run()
        self.settle()

    def settle(self):
        """Does all that is due, records it, and tells open pages."""
        report = self._run()
        Rechecker(self.scheduler, lambda recheck: recheck()).recheck_all()
        fields = {"leading": True, "synced": True, "observe": self.observe, "revision": Controls.current().revision_id}
        # Seen in the future, so that a slow test does not find it silent.
        times = {"seen_at": timezone.now() + timedelta(hours=1), "heard_at": timezone.now()}
        Worker.objects.update_or_create(
            fields | times | {"limiters": msgspec.to_builtins(report.limiters)}, name=WORKER
        )
        announce_change()

    def worker(self, **fields):
        Worker.objects.update(**fields)
        announce_change()

    def _put(self, manifests):
        for manifest in manifests:
            made = {"creationTimestamp": self.world.now.isoformat()}
            self.world.put(decode(manifest | {"metadata": made | manifest["metadata"]}))

    def _run(self):
        while self.scheduler.step() | self.world.advance():
            pass
        while True:
            report = self.scheduler.report()
            self._writer.write([report])
            if report.caught_up:
                return report
