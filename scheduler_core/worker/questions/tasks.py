"""The Celery tasks. Each works on a copy of a snapshot, and stores its answer or why it has none."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from django.conf import settings
from django.utils import timezone

from scheduler_core.advice.adviser import Advice, Adviser
from scheduler_core.advice.backlog import rank_changes
from scheduler_core.advice.capacity.assessing import assess_capacity
from scheduler_core.advice.capacity.report import Capacity
from scheduler_core.advice.diagnosis.missing_pods import foretell_refusal, lacks_pods
from scheduler_core.advice.diagnosis.notes import notes_on_placed
from scheduler_core.advice.diagnosis.workload_advice import advice_for
from scheduler_core.advice.diagnosis.workload_status import WorkloadStatus
from scheduler_core.advice.preview import Preview, preview
from scheduler_core.advice.replica import Replica
from scheduler_core.advice.scope.scope import Scope
from scheduler_core.advice.what_if.forecast import Forecast
from scheduler_core.advice.what_if.forecasting import simulate
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump, parse_dump
from scheduler_core.files.uids import make_uids_unique
from scheduler_core.models import PolicyRevision, Question
from scheduler_core.models.changes import announce_change
from scheduler_core.models.text import text
from scheduler_core.objects.events import latest_about
from scheduler_core.objects.groups import Namespace
from scheduler_core.policy.extenders import with_extenders, written_extenders
from scheduler_core.policy.loading import parse_policy
from scheduler_core.policy.pool import confined_to
from scheduler_core.simulation.simulation import check_size
from scheduler_core.worker import live
from scheduler_core.worker.app import app
from scheduler_core.worker.questions.answers import BacklogAdvice, PodAdvice, WorkloadAdvice
from scheduler_core.worker.questions.cpu_throttle import MOST_WORK_SECONDS, CpuThrottle, OutOfTime

logger = logging.getLogger(__name__)

REPLICA_KEPT_SECONDS = 300


class _KeptReplica:
    """Someone who looks at one pod's fixes soon looks at another's. After a while the memory is worth more."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._replica: Replica | None = None
        self._expiry = threading.Timer(REPLICA_KEPT_SECONDS, self._drop)

    @contextmanager
    def lent(self, snapshot: live.Snapshot, throttle: CpuThrottle) -> Iterator[Replica]:
        with throttle.holding(self._lock):
            self._expiry.cancel()
            self._expiry = threading.Timer(REPLICA_KEPT_SECONDS, self._drop)
            self._expiry.daemon = True
            self._expiry.start()
            replica, self._replica = self._replica, None  # One that an error has left half changed is not kept.
            if replica is None or replica.policy is not snapshot.policy:
                replica = Replica(snapshot.policy)
            yield replica
            self._replica = replica

    def _drop(self) -> None:
        self._replica = None


_kept = _KeptReplica()


def answers(kind: Question.Kind) -> Callable[[Callable[..., msgspec.Struct]], Any]:
    def register(work: Callable[..., msgspec.Struct]) -> Any:
        def task(key: int, *given: Any) -> None:  # Celery cannot make a task of a lambda.
            _answer(kind, key, work, given)

        return app.task(name=f"berth.{kind}")(task)

    return register


def _answer(kind: Question.Kind, key: int, work: Callable[..., msgspec.Struct], given: tuple[Any, ...]) -> None:
    row = Question.objects.filter(pk=key)

    def store(**fields: Any) -> None:
        row.update(changed_at=timezone.now(), **fields)
        announce_change()

    # A broker may deliver a task twice, or long after it was given up.
    untaken = row.unanswered().filter(state=Question.State.WAITING)
    if not untaken.update(state=Question.State.RUNNING, changed_at=timezone.now()):
        return
    throttle = CpuThrottle(lambda stage, done: store(stage=stage, progress=done))
    try:
        snapshot = live.snapshot()
        check_size(snapshot.objects)
        answer = msgspec.json.encode(work(snapshot, throttle, *given)).decode()
    except BadInput as error:
        problem = text(str(error))
    except live.NotWarm:
        problem = "The worker is still reading the cluster."
    except OutOfTime:
        problem = f"Berth gave up after {MOST_WORK_SECONDS // 60} minutes of work on the question."
    except Exception:
        logger.exception("Could not answer a question of the kind %s.", kind)
        problem = "Berth failed at this. The worker's log has the error."
    else:
        store(state=Question.State.DONE, answer=answer, answered_at=timezone.now())
        return
    store(state=Question.State.FAILED, error=problem)


@answers(Question.Kind.FIXES)
def fixes(snapshot: live.Snapshot, throttle: CpuThrottle, uid: str) -> PodAdvice:
    with _kept.lent(snapshot, throttle) as replica, throttle:
        _follow(replica, snapshot, throttle)
        pod = replica.cluster.pods.get(uid)
        if pod is None or not pod.pending:
            return PodAdvice(Advice(notes=notes_on_placed(pod, replica.cluster) if pod else []))
        advice = Adviser(replica.cluster, snapshot.policy, throttle, live.kubectl_flags(), snapshot.listed).advise(pod)
    try:
        return PodAdvice(advice, latest_about(pod, live.autoscaler_events(pod)), safe_commands=True)
    except BadInput as error:
        return PodAdvice(advice, events_problem=str(error), safe_commands=True)


@answers(Question.Kind.WORKLOAD)
def workload(snapshot: live.Snapshot, throttle: CpuThrottle, recorded: dict[str, Any]) -> WorkloadAdvice:
    status = msgspec.convert(recorded, WorkloadStatus)
    with _kept.lent(snapshot, throttle) as replica, throttle:
        _follow(replica, snapshot, throttle)
        adviser = Adviser(replica.cluster, snapshot.policy, throttle, live.kubectl_flags(), snapshot.listed)
        advice = advice_for(status, replica.cluster, adviser)
    if status.refusal or not lacks_pods(status):
        return WorkloadAdvice(advice)
    said = live.failed_create(status.ref)
    with throttle:
        return WorkloadAdvice(
            advice, said or foretell_refusal(status.ref, snapshot.objects, snapshot.listed, time.time())
        )


@answers(Question.Kind.BACKLOG)
def backlog(snapshot: live.Snapshot, throttle: CpuThrottle, own: list[str] | None = None) -> BacklogAdvice:
    replica = Replica(snapshot.policy)  # Its own, so that no one waits for a pod's fixes meanwhile.
    with throttle:
        _follow(replica, snapshot, throttle)
        ranked = rank_changes(replica.cluster, snapshot.policy, throttle, live.kubectl_flags(), Scope.of(own))
    return BacklogAdvice(**msgspec.structs.asdict(ranked), safe_commands=True)


@answers(Question.Kind.CAPACITY)
def capacity(snapshot: live.Snapshot, throttle: CpuThrottle) -> Capacity:
    replica = Replica(snapshot.policy)
    with throttle:
        _follow(replica, snapshot, throttle)
        if not replica.cluster.nodes.count:
            return Capacity(pools=[], could_go=[], notes=[], incomplete=[])
        snapshot.policy.review_nodes(replica.cluster)
        return assess_capacity(replica.cluster, snapshot.policy, snapshot.listed, pace=throttle)


@answers(Question.Kind.WHAT_IF)
def what_if(
    snapshot: live.Snapshot,
    throttle: CpuThrottle,
    scenario: dict[str, Any],
    manifest: str,
    namespace: str,
    own: list[str] | None = None,
) -> Forecast:
    """`own` are the namespaces to which the asker is limited."""
    scope, cluster = Scope.of(own), Dump(snapshot.objects, set(snapshot.listed))
    with throttle:
        applied = _read_manifest(manifest, namespace, snapshot, scope) if manifest else None
        asked = msgspec.convert(scenario, Scenario)
        forecast = simulate(cluster, snapshot.policy, asked, time.time(), applied, throttle, scope)
    forecast.notes += applied.warnings if applied else []
    return forecast


def _follow(replica: Replica, snapshot: live.Snapshot, throttle: CpuThrottle) -> None:
    replica.follow(snapshot.objects, time.time(), throttle, snapshot.only_keeping_room)


def _read_manifest(manifest: str, namespace: str, snapshot: live.Snapshot, scope: Scope) -> Dump:
    """A limited asker gets the same error whatever another namespace holds, and whether or not it exists."""
    seen = [obj for obj in snapshot.objects if scope.sees(obj.namespace)]
    applied = parse_dump([(manifest.encode(), "The manifest")], seen, namespace)
    named = {obj.name if isinstance(obj, Namespace) else obj.namespace for obj in applied.objects}
    named.update(resource.metadata.namespace for resource in applied.custom_resources if resource.spec)
    if others := sorted(name for name in named if not scope.sees(name)):
        raise BadInput(f"The manifest has objects for the namespace {others[0]}, which is not one of yours.")
    if len(seen) < len(snapshot.objects):
        make_uids_unique(applied.objects, [], snapshot.objects)
    return applied


@answers(Question.Kind.PREVIEW)
def policy_preview(snapshot: live.Snapshot, throttle: CpuThrottle, active: int, candidate: int) -> Preview:
    extenders = written_extenders(snapshot.policy.document)
    documents = (PolicyRevision.objects.get(pk=key).document for key in (active, candidate))
    saved = (parse_policy(with_extenders(document, extenders)) for document in documents)
    old, new = (confined_to(settings.BERTH_NODE_POOL, policy) for policy in saved)
    with throttle:
        return preview(snapshot.objects, old, new, time.time(), throttle)
