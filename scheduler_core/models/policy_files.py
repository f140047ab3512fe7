"""How a policy file or preset becomes the active revision."""

from collections.abc import Callable

from django.db import transaction

from scheduler_core.errors import BadInput
from scheduler_core.models.audit import AuditEntry
from scheduler_core.models.policy import Controls, Document, PolicyRevision
from scheduler_core.models.text import text
from scheduler_core.policy.extenders import Written, without_extenders, without_keys, written_extenders
from scheduler_core.policy.loading import Policy, load_policy, read_policy

Check = Callable[[Policy], None]  # Raises BadInput for a valid policy that this process must not run.


def import_policy(
    file_or_preset: str | None, check: Check = lambda policy: None, first: Document | None = None
) -> PolicyRevision:
    """Takes in `--policy` at start-up, and returns the revision that is then active.

    Only a file that differs from the last one imported counts, so a restart undoes no edit made in the admin.
    With no file and no revision yet, Berth starts with `first`, or else with the default preset.
    """
    if file_or_preset is None:
        with transaction.atomic():
            controls = Controls.locked()
            if controls.revision:
                return controls.revision
            revision = PolicyRevision.record(first or read_policy("default"), comment="The policy to start with")
            controls.activate(revision)
            return revision
    return import_loaded(load_policy(file_or_preset), file_or_preset, check)


def import_loaded(policy: Policy, source: str, check: Check) -> PolicyRevision:
    check(policy)
    with transaction.atomic():
        controls = Controls.locked()
        last = controls.last_import
        if controls.revision and last and last.document == without_extenders(policy.document):
            _note_extenders(controls, policy.document, source)
            return controls.revision
        return _adopt(controls, policy.document, source)


def imported_extenders() -> Written:
    """For a worker that is given no file. To go on without the extenders would place pods that they refuse."""
    controls = Controls.current()
    if controls.extenders_have_keys:
        raise BadInput(
            "The last policy file had extenders with keys, certificates or a password in it, which Berth does not "
            "store. Give that file with --policy again, or a policy without extenders to stop using them."
        )
    return list(controls.extenders)


class PolicyFile:
    """One worker's view of BERTH_POLICY_FILE, which decides the active revision in place of the admin."""

    def __init__(self, path: str, check: Check = lambda policy: None) -> None:
        self.path = path
        self._check = check
        self._seen: Document | str | None = None  # The last document, or the last error.
        self.extenders: Written = ()  # Those of the last valid content.

    def adopt(self) -> PolicyRevision:
        """Makes the file the active revision, whatever was active. Raises BadInput, so it suits start-up."""
        return self._adopt(self._read())

    def follow(self) -> None:
        """Activates the file if it has changed. A broken file changes nothing, and its error shows in the admin.

        Each worker acts only when its own copy changes. A ConfigMap reaches them at different times, and one that
        lags must not bring the old policy back.
        """
        try:
            document = self._read()
        except BadInput as error:
            if self._seen != str(error):
                Controls.objects.update(file_error=text(str(error)))
                self._seen = str(error)
        else:
            if self._seen != document:
                self._adopt(document)

    def _read(self) -> Document:
        policy = load_policy(self.path)
        self._check(policy)
        return policy.document

    def _adopt(self, document: Document) -> PolicyRevision:
        with transaction.atomic():
            revision = _adopt(Controls.locked(), document, self.path)
        self._seen, self.extenders = document, written_extenders(document)
        return revision


def _adopt(controls: Controls, document: Document, source: str) -> PolicyRevision:
    revision = controls.revision
    if revision is None or revision.document != without_extenders(document):
        revision = PolicyRevision.record(document, comment=f"Imported from {source}", parent=revision)
        controls.activate(revision)
    controls.last_import, controls.file_error = revision, ""
    controls.save()
    _note_extenders(controls, document, source)
    return revision


def _note_extenders(controls: Controls, document: Document, source: str) -> None:
    stored = without_keys(written := written_extenders(document))
    if stored != controls.extenders:
        names = ", ".join(extender["urlPrefix"] for extender in stored) or "none"
        AuditEntry.objects.create(action=AuditEntry.Action.EXTENDERS, detail=text(f"From {source}: {names}"))
    controls.extenders, controls.extenders_have_keys = stored, stored != list(written)
    controls.save()
