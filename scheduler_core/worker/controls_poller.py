"""Brings the active policy and the pause from the database to the loop."""

import logging

from scheduler_core.errors import BadInput
from scheduler_core.models import Controls, PolicyRevision
from scheduler_core.models.policy_files import PolicyFile
from scheduler_core.policy.extenders import Written, with_extenders, written_extenders
from scheduler_core.policy.foretelling import foretelling
from scheduler_core.policy.loading import Policy, parse_policy
from scheduler_core.policy.pool import confined_to
from scheduler_core.worker.loop_thread import LoopThread
from scheduler_core.worker.options import Options

logger = logging.getLogger(__name__)


def checked_policy(revision: PolicyRevision, options: Options, extenders: Written = ()) -> Policy:
    try:
        policy = confined_to(options.pool, parse_policy(with_extenders(revision.document, extenders)))
        options.check(policy)
    except BadInput as error:
        raise BadInput(f"Policy revision {revision.pk} cannot run here: {error}") from None
    for warning in policy.warnings:
        logger.warning("Policy revision %s: %s", revision.pk, warning)
    return foretelling(policy) if options.observe and not options.replace_default_scheduler else policy


class ControlsPoller:
    def __init__(
        self, loop: LoopThread, options: Options, policy: Policy, revision: int, file: PolicyFile | None
    ) -> None:
        self.policy, self.revision = policy, revision  # Changed on the loop's thread, in step with the scheduler.
        self.error = ""
        self._loop, self._options, self._file = loop, options, file
        self._offered = revision
        self._extenders = written_extenders(policy.document)  # No revision adds or drops one.
        self._pause = ""

    def begin(self) -> None:
        """Before the loop runs, so that a worker that starts during a pause binds nothing."""
        self._apply_pause(Controls.current())

    def poll(self) -> None:
        controls = Controls.current()
        if controls.pause != self._pause:
            self._loop.call(lambda: self._apply_pause(controls))
        extenders = self._file.extenders if self._file else self._extenders
        if (controls.revision_id, extenders) != (self._offered, self._extenders) and controls.revision:
            self._extenders = extenders
            self._offer(controls.revision)
        if self._file:
            self._file.follow()

    def _apply_pause(self, controls: Controls) -> None:
        if controls.pause != self._pause:
            logger.info("Paused: %s.", controls.pause or "nothing")
            self._loop.scheduler.pause(controls.binding_paused, controls.preemption_paused)
            self._pause = controls.pause

    def _offer(self, revision: PolicyRevision) -> None:
        self._offered = revision.pk
        try:
            policy = checked_policy(revision, self._options, self._extenders)
        except BadInput as error:
            self.error = str(error)
            logger.error("%s Revision %s stays in use.", error, self.revision)
        else:
            self._loop.call(lambda: self._apply_policy(policy, revision.pk))
            self.error = ""
            logger.info("Policy revision %s is in use.", revision.pk, extra={"revision": revision.pk})

    def _apply_policy(self, policy: Policy, revision: int) -> None:
        self._loop.scheduler.set_policy(policy, revision)
        self.policy, self.revision = policy, revision
