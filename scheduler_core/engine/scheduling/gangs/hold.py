"""Lets the trial of a large gang span many slices, by keeping its members' room as reservations in between."""

from scheduler_core.cluster.slices import SLICE, Sliced
from scheduler_core.engine.context import Context
from scheduler_core.engine.scheduling.gangs.trial import Trial
from scheduler_core.objects.pod import Pod

RELEASE_WORK = 40


class TrialHold:
    """One gang at a time holds room this way, since two that each held half of it would both fail for ever."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __call__(self, placing: Sliced[Trial], pods: list[Pod]) -> Sliced[Trial]:
        cluster, queue, on_trial = self._context.cluster, self._context.queue, self._context.on_trial
        yield 0  # The attempt may be put off here, before it holds anything.
        while on_trial:
            yield SLICE
        began = queue.new_ticket()
        to_release = [(pod.uid, cluster.nominated.get(pod.uid, "")) for pod in pods]
        on_trial.update(uid for uid, _ in to_release)
        try:
            trial = yield from placing
            if not trial.missing:
                to_release.clear()
            while to_release:
                self._release(to_release, SLICE // RELEASE_WORK)
                yield SLICE
            return trial
        finally:
            self._release(to_release, len(to_release))
            on_trial.clear()
            queue.wake_parked_since(began)

    def _release(self, members: list[tuple[str, str]], count: int) -> None:
        """This room is news only to the pods that were refused during the trial, which are woken at its end."""
        cluster = self._context.cluster
        with self._context.queue.waking_no_one():
            for _ in range(min(count, len(members))):
                uid, nominated = members.pop()
                if uid in cluster.reserved:
                    cluster.unreserve(uid)
                    cluster.nominate(cluster.pods[uid], nominated)
