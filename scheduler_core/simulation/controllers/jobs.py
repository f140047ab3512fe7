"""A Job keeps pods running until enough have succeeded, or too many have failed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count, islice
from math import inf

from msgspec.structs import replace

from scheduler_core.objects.base import Condition, find_condition
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import Job, JobSpec, controller_of
from scheduler_core.simulation.controllers.base import Controller, PodControl, WorkloadState, is_active
from scheduler_core.simulation.controllers.replica_sets import in_deletion_order
from scheduler_core.simulation.templates import JOB_INDEX, new_job_pod

DEFAULT_BACKOFF_LIMIT = 6
# No pod is made for so long after a failed one. The pause doubles with each failure since the last success.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 10.0, 600.0


@dataclass
class _Tally:
    """The pods that have ended since the Job's status was read."""

    ended: list[Pod] = field(default_factory=list)  # Not counted yet.
    succeeded: int = 0
    failed: int = 0
    pause: float = 0
    paused_until: float = -inf
    failures_by_index: Counter[int | None] = field(default_factory=Counter)
    done_indexes: set[int | None] = field(default_factory=set)
    failed_indexes: set[int | None] = field(default_factory=set)


class JobController(Controller[Job]):
    def __init__(self, control: PodControl) -> None:
        super().__init__(control)
        self._tallies: dict[str, _Tally] = defaultdict(_Tally)
        self._deleted_here: set[str] = set()  # A pod that the Job itself deletes is no failure.
        self._world.watch(Job, lambda old, new: self._forget(old) if old and not new else None)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is None or not is_active(old) or (new and is_active(new)):
            return
        if old.uid in self._deleted_here:
            self._deleted_here.remove(old.uid)
        elif (owner := controller_of(old)) and self._world.get(Job, owner.key):
            self._tallies[owner.key].ended.append(new or old)

    def sync(self, workload: Job) -> None:
        if workload.finished:
            return
        spec, tally, pods = workload.spec, self._tallies[workload.key], self._active_pods(workload)
        failure, wanted = self._count_ended(workload, tally), self._wanted(workload)
        if not (failure or wanted or pods or spec.suspend) and spec.parallelism:
            failure = "an index has failed more often than backoffLimitPerIndex allows" if tally.failed_indexes else ""
            self._end(workload, failure)
            return
        for pod in in_deletion_order(pods, [])[: len(pods) if failure else max(len(pods) - wanted, 0)]:
            self._deleted_here.add(pod.uid)
            self._server.delete(pod)
        if failure:
            self._end(workload, failure)
            return
        if self._world.clock() < tally.paused_until:
            return
        if spec.pod_replacement_policy == "Failed" or spec.pod_failure_policy:  # Replaced only once they have stopped.
            pods += [pod for pod in self._pods(workload) if pod.deleting and not pod.finished]
        taken = {*map(_index_of, pods), *tally.done_indexes, *tally.failed_indexes}
        completed = _parse_indexes(workload.status.completed_indexes)
        free = (index for index in count() if index not in taken and not any(index in run for run in completed))
        for index in islice(free, max(wanted - len(pods), 0)):
            indexed = index if spec.completion_mode == "Indexed" else None
            prefix = workload.name if indexed is None else f"{workload.name}-{index}"
            name = self._server.generate_name(prefix, Pod, workload.namespace)
            self._control.create(new_job_pod(workload, name, indexed))

    def state(self, workload: Job) -> WorkloadState:
        failed = find_condition(workload.status.conditions, "Failed")
        failure = (failed.message or failed.reason or "it has failed") if failed and failed.status == "True" else ""
        return WorkloadState(self._wanted(workload), self._active_pods(workload), failure=failure)

    def _wanted(self, job: Job) -> int:
        spec, tally = job.spec, self._tallies[job.key]
        succeeded = job.status.succeeded + tally.succeeded
        if spec.suspend or job.finished:
            return 0
        if spec.completions is None:  # A work queue: after one success the others only finish what they have.
            return min(len(self._active_pods(job)), spec.parallelism) if succeeded else spec.parallelism
        return max(min(spec.parallelism, spec.completions - succeeded - len(tally.failed_indexes)), 0)

    def _count_ended(self, job: Job, tally: _Tally) -> str:
        """Returns why the Job has failed, if it has. A pod that is evicted or preempted counts as a failure."""
        spec, ended, tally.ended = job.spec, tally.ended, []
        for pod in ended:
            index = _index_of(pod)
            self._update_pause(job, tally, failed=pod.status.phase != "Succeeded")
            if pod.status.phase == "Succeeded":
                tally.succeeded += 1
                tally.done_indexes.add(index)
            elif (action := _action_for(pod, spec)) == "FailJob":
                return "its podFailurePolicy says FailJob"
            elif action != "Ignore":
                tally.failed += 1
                tally.failures_by_index[index] += 1
                per_index = spec.backoff_limit_per_index
                if per_index is not None and (action == "FailIndex" or tally.failures_by_index[index] > per_index):
                    tally.failed_indexes.add(index)
        limit = spec.backoff_limit
        if limit is None and spec.backoff_limit_per_index is None:
            limit = DEFAULT_BACKOFF_LIMIT
        if tally.failed and limit is not None and job.status.failed + tally.failed > limit:
            return f"more of its pods have failed or been evicted than its backoffLimit of {limit} allows"
        return ""

    def _update_pause(self, job: Job, tally: _Tally, failed: bool) -> None:
        """Other pods can take the room of an evicted one meanwhile."""

        def sync_again() -> None:
            if current := self._world.current(job):
                self._world.put(current)

        tally.pause = min(2 * tally.pause or FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS) if failed else 0
        tally.paused_until = self._world.clock() + tally.pause
        if failed:
            self._world.later(tally.pause, sync_again)

    def _end(self, job: Job, failure: str) -> None:
        now = self._world.now
        end = Condition(
            type="Failed" if failure else "Complete", status="True", message=failure, last_transition_time=now
        )
        self._world.put(replace(job, status=replace(job.status, conditions=(end,))))

    def _forget(self, job: Job) -> None:
        self._tallies.pop(job.key, None)


def _action_for(pod: Pod, spec: JobSpec) -> str:
    for rule in spec.pod_failure_policy.rules if spec.pod_failure_policy else ():
        for pattern in rule.on_pod_conditions or ():
            if (found := find_condition(pod.status.conditions, pattern.type)) and found.status == pattern.status:
                return rule.action
    return "Count"


def _index_of(pod: Pod) -> int | None:
    label = pod.labels.get(JOB_INDEX, "")
    return int(label) if label.isdecimal() and len(label) < 12 else None


def _parse_indexes(text: str) -> list[range]:
    """Such as "0,3-5"."""
    runs = (run.split("-") for run in text.split(","))
    return [range(int(ends[0]), int(ends[-1]) + 1) for ends in runs if all(map(str.isdecimal, ends))]
