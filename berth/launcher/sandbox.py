"""A worker on a cluster in memory: the demo, or a dump."""

from dataclasses import replace

from berth.processes.worker import settle_policy
from scheduler_core.files.dump import Dump
from scheduler_core.sources.sandbox.demo import demo_policy, demo_source
from scheduler_core.sources.sandbox.source import SandboxSource
from scheduler_core.worker.controls_poller import checked_policy
from scheduler_core.worker.loop_thread import LoopThread
from scheduler_core.worker.options import Options
from scheduler_core.worker.runtime import Runtime


def sandbox_runtime(dump: Dump | None, given_policy: str | None, options: Options) -> Runtime:
    revision, extenders, file = settle_policy(given_policy, options, first=None if dump else demo_policy())
    policy = checked_policy(revision, options, extenders)
    source = SandboxSource.of_dump(dump) if dump else demo_source()
    if dump and not source.waits_for(policy.profiles):
        # Its pending pods are another scheduler's, and only an observer explains those.
        options = replace(options, observe=True)
    events, refusals = (dump.autoscaler_events, dump.failed_creates) if dump else ([], {})
    options = replace(options, autoscaler_events=lambda pod: events, failed_create=lambda ref: refusals.get(ref, ""))
    return Runtime("sandbox", LoopThread(source, policy, revision.pk, options.observe), options, file)
