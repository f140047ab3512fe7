"""Plays Jobs that arrive and end over virtual time under a policy, and sums up how each queue fared."""

from collections import Counter, defaultdict
from functools import partial
from math import ceil
from statistics import median

import durationpy
import msgspec

from scheduler_core.advice.diagnosis.simulated import why_pending
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.objects.base import Meta, Object, find_condition
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import CPU, MEMORY, is_extended
from scheduler_core.objects.workloads import Job, WorkloadRef, controller_of
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.pace import Pace, unhurried
from scheduler_core.simulation.simulation import Simulation

RUN_TIME = "berth/run-time"
LONGEST_RUN_SECONDS = 10 * 365 * 86_400
STAGE = "Replaying Jobs"


class JobResult(msgspec.Struct):
    """Times are seconds from the first arrival."""

    namespace: str
    name: str
    arrived: float
    queue: str = ""
    started: float | None = None  # When its first pod got a node.
    ended: float | None = None  # When it was complete.
    evictions: int = 0
    message: str = ""  # Why it was never complete.


class Waits(msgspec.Struct):
    """Seconds from a Job's arrival until its first pod got a node, over the Jobs that started."""

    mean: float
    median: float
    p95: float
    longest: float


class QueueResult(msgspec.Struct):
    name: str
    jobs: int
    unfinished: int
    wait: Waits | None
    share: dict[str, float]  # By resource, the part of the cluster that its own pods held, averaged over the replay.
    evictions: int
    lost_seconds: float  # For which its evicted pods had run.


class Replay(msgspec.Struct):
    seconds: float  # From the first arrival to the last arrival or end.
    use: dict[str, float]  # By resource, the part of the cluster that was requested, averaged over the replay.
    by_namespace: bool  # The policy has no queues, so namespaces stand for them.
    queues: list[QueueResult]
    jobs: list[JobResult]


def replay(cluster: Dump, played: list[Object], policy: Policy, now: float, pace: Pace = unhurried) -> Replay:
    """The first Job arrives `now`, and the others as much later as they were created. Other objects exist already."""
    jobs = sorted((obj for obj in played if type(obj) is Job), key=lambda job: job.created)
    if not jobs:
        raise BadInput("there is no Job to replay")
    run_seconds = {job.key: _run_seconds(job) for job in jobs}
    first = min((job.created for job in jobs if job.created), default=0.0)

    def is_played(obj: Object) -> bool:
        return (_job_key(obj) if type(obj) is Pod else obj.key if type(obj) is Job else "") in run_seconds

    others = {(type(obj), obj.key): obj for obj in (*cluster.objects, *played) if not is_played(obj)}
    run = _Replayer(list(others.values()), policy, now, run_seconds, pace, cluster.kinds)
    for job in jobs:
        run.sim.world.later(max(job.created - first, 0), partial(run.submit, job))
    run.sim.settle(STAGE)
    return run.result()


def _job_key(pod: Pod) -> str:
    owner = controller_of(pod)
    return owner.key if owner and owner.kind == "Job" else ""


def _run_seconds(job: Job) -> float:
    written, status = job.metadata.annotations.run_time, job.status
    if written is None:
        if status.start_time and status.completion_time:
            return max((status.completion_time - status.start_time).total_seconds(), 0)
        raise BadInput(f"Job {job.key} has not completed, so give it an annotation such as {RUN_TIME}: 90m")
    try:
        seconds: float = durationpy.from_str(written.strip()).total_seconds()
    except (durationpy.DurationError, OverflowError):
        seconds = -1
    if not 0 <= seconds <= LONGEST_RUN_SECONDS:
        raise BadInput(f"Job {job.key}: {RUN_TIME}: {written!r} is not a duration such as 90m, of at most ten years")
    return seconds


class _Replayer:
    def __init__(
        self,
        objects: list[Object],
        policy: Policy,
        now: float,
        run_seconds: dict[str, float],
        pace: Pace,
        kinds: set[str],
    ) -> None:
        self._policy, self._began, self._run_seconds = policy, now, run_seconds
        self._jobs: dict[str, JobResult] = {}
        self._holding: dict[str, tuple[Pod, float]] = {}  # By UID, with the time since which it holds room.
        self._held: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))  # Amounts times seconds.
        self._evictions: Counter[str] = Counter()
        self._lost: dict[str, float] = defaultdict(float)
        self._last_event = now
        self.sim = sim = Simulation(objects, policy, now, lambda stage, _: pace(stage, self._progress), kinds)
        sim.scheduler.retry_only_for_a_reason()
        sim.kubelets.run_seconds = lambda pod: run_seconds.get(_job_key(pod))
        sim.scheduler_api.on_preempted = self._evicted
        sim.world.watch(Pod, self._pod_changed)
        sim.world.watch(Job, self._job_changed)
        for pod in sim.world.all(Pod):
            self._pod_changed(None, pod)

    @property
    def _progress(self) -> float:
        return len(self._jobs) / len(self._run_seconds)

    def submit(self, job: Job) -> None:
        self._last_event = self.sim.now
        self._jobs[job.key] = result = JobResult(job.namespace, job.name, self.sim.now - self._began)
        try:
            self.sim.apply(job)
        except Forbidden as error:
            result.message = str(error)

    def result(self) -> Replay:
        sim, end = self.sim, self._last_event
        for uid in list(self._holding):
            self._release(uid, end)
        waiting = {_job_key(pod): pod for pod in sim.world.pods_on("") if pod.pending}
        stuck = {key: pod for key, pod in waiting.items() if key in self._jobs}
        for (key, pod), why in zip(stuck.items(), why_pending(sim, list(stuck.values())), strict=True):
            said = pod.scheduled_condition
            self._jobs[key].message = said.message if said and said.message else why.message
        jobs_by_queue: dict[str, list[JobResult]] = defaultdict(list)
        for key, job in self._jobs.items():
            if job.ended is None and not job.message and (stored := sim.world.get(Job, key)):
                state = sim.controllers.state_of(WorkloadRef.of(stored))
                job.message = state.refusal or state.failure or "it is suspended, or asks for no pods"
            job.queue = job.queue or self._queue_of(Pod(metadata=Meta(name=job.name, namespace=job.namespace)))
            jobs_by_queue[job.queue].append(job)
        offered: Counter[str] = Counter()
        for node in sim.world.all(Node):
            offered.update(node.allocatable)
        used = {resource for held in self._held.values() for resource in held}
        resources = [*sorted(filter(is_extended, used)), CPU, MEMORY]
        seconds = end - self._began
        queues = [
            QueueResult(
                name=name,
                jobs=len(jobs := jobs_by_queue[name]),
                unfinished=sum(job.ended is None for job in jobs),
                wait=_waits(jobs),
                share={each: self._held[name][each] / max(offered[each] * seconds, 1) for each in resources},
                evictions=self._evictions[name],
                lost_seconds=self._lost[name],
            )
            for name in sorted({*jobs_by_queue, *self._held})
        ]
        use = {resource: sum(queue.share[resource] for queue in queues) for resource in resources}
        by_namespace = not self._policy.queue_sort.standings(sim.cluster)
        return Replay(seconds, use, by_namespace, queues, list(self._jobs.values()))

    def _queue_of(self, pod: Pod) -> str:
        return next(iter(self._policy.queue_sort.queues_of(pod, self.sim.cluster)), pod.namespace)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        now, job = self.sim.now, self._jobs.get(_job_key(new)) if new else None
        if new and job and old is None:
            job.queue = self._queue_of(new)
            if (grouping := self._policy.profile_for(new).grouping) and grouping.gang_key(new):
                # Nothing else may happen at the time when room starts to be kept for a waiting gang.
                self.sim.world.later(min(grouping.reserve_after, LONGEST_RUN_SECONDS) + 1, lambda: None)
        if new and new.spec.node_name and not new.finished:
            self._holding.setdefault(new.uid, (new, now))
            if job and job.started is None:
                job.started = now - self._began
        elif old and old.uid in self._holding:
            self._last_event = now
            self._release(old.uid, now)

    def _release(self, uid: str, at: float) -> None:
        pod, since = self._holding.pop(uid)
        held = self._held[self._queue_of(pod)]
        for resource, amount in pod.requests.items():
            held[resource] += amount * max(at - since, 0)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new and (job := self._jobs.get(new.key)) and find_condition(new.status.conditions, "Complete"):
            job.ended = self.sim.now - self._began

    def _evicted(self, victim: Pod, preemptor: Pod) -> None:
        queue = self._queue_of(victim)
        self._evictions[queue] += 1
        self._lost[queue] += self.sim.now - self._holding.get(victim.uid, (victim, self.sim.now))[1]
        if job := self._jobs.get(_job_key(victim)):
            job.evictions += 1


def _waits(jobs: list[JobResult]) -> Waits | None:
    waits = sorted(job.started - job.arrived for job in jobs if job.started is not None)
    if not waits:
        return None
    return Waits(sum(waits) / len(waits), median(waits), waits[ceil(0.95 * len(waits)) - 1], waits[-1])
