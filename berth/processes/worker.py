"""What `berth worker` and the worker of `berth up` share. Import it once Django is set up."""

import logging
import os
import socket
import sys
from dataclasses import replace
from functools import partial
from typing import NoReturn

from django.conf import settings

from berth.cli import complain
from berth.processes.shared_database import wait_for_conflicting_workers
from scheduler_core.errors import BadInput
from scheduler_core.models.policy import Document, PolicyRevision
from scheduler_core.models.policy_files import PolicyFile, import_loaded, import_policy, imported_extenders
from scheduler_core.policy.extenders import Written, written_extenders
from scheduler_core.policy.loading import load_policy
from scheduler_core.sources.kube.target import Target
from scheduler_core.worker.controls_poller import checked_policy
from scheduler_core.worker.early_loop import EarlyLoop
from scheduler_core.worker.loop_thread import LoopThread
from scheduler_core.worker.metrics_server import serve_metrics
from scheduler_core.worker.options import Options
from scheduler_core.worker.process import run_worker
from scheduler_core.worker.runtime import Runtime


def settle_policy(
    given: str | None, options: Options, first: Document | None = None
) -> tuple[PolicyRevision, Written, PolicyFile | None]:
    """The revision to start with, the extenders, and the file to follow if one is the authority."""
    if settings.BERTH_POLICY_FILE:
        if given:
            raise BadInput("--policy cannot be used while BERTH_POLICY_FILE makes a file the authority.")
        file = PolicyFile(settings.BERTH_POLICY_FILE, options.check)
        return file.adopt(), file.extenders, file
    if given is None:
        return import_policy(None, first=first), imported_extenders(), None
    policy = load_policy(given)
    return import_loaded(policy, given, options.check), written_extenders(policy.document), None


def cluster_runtime(early: EarlyLoop, given_policy: str | None, options: Options) -> Runtime:
    from scheduler_core.sources.kube.source import KubeSource  # The demo starts sooner without it.

    revision, extenders, file = settle_policy(given_policy, options)
    revision = wait_for_conflicting_workers(revision, options.observe)
    policy = checked_policy(revision, options, extenders)
    source = KubeSource(early.clients, policy.client, policy.election, options.observe)
    loop = LoopThread(source, policy, revision.pk, options.observe, early)
    return Runtime(source.identity, loop, with_target(options, early.target), file)


def with_target(options: Options, target: Target) -> Options:
    """Adds what lets tasks ask this cluster for events, and name it in commands."""
    from scheduler_core.sources.kube.object_events import read_autoscaler_events, read_failed_create

    return replace(
        options,
        autoscaler_events=partial(read_autoscaler_events, target),
        failed_create=partial(read_failed_create, target),
        kubectl_flags=target.kubectl_flags,
    )


def run_to_the_end(runtime: Runtime, metrics_listener: socket.socket | None, supervised: bool = False) -> NoReturn:
    if metrics_listener:
        serve_metrics(metrics_listener, runtime.measure().registry, lambda: runtime.loop_state)
    try:
        status = run_worker(runtime, supervised)
    except BadInput as error:
        status = complain(error)
    logging.shutdown()
    sys.stdout.flush()
    # All that matters is stored. An ordinary exit would wait for a task in progress, and then free the whole cache.
    os._exit(status)
