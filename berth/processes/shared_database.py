"""Keeps the workers that share a database to one cluster and one Lease. Import it once Django is set up."""

import logging
import time

from django.db import connection, transaction

from dashboard.admin.policy.review import lease_of, readable
from dashboard.owner import DataOwner
from scheduler_core.errors import BadInput
from scheduler_core.models import OwnerRecord, PolicyRevision, Worker
from scheduler_core.models.policy import active_revision

RETRY_SECONDS = 1
REMEDY = (
    "Give each cluster its own DATABASE_URL and REDIS_URL. "
    "If this cluster replaces that one, stop that one's workers and run `berth migrate --forget-cluster`."
)

logger = logging.getLogger(__name__)


def check_owner(owner: DataOwner) -> DataOwner:
    """Raises WrongOwner if the database is another cluster's, and otherwise returns the owner to store."""
    if not (row := OwnerRecord.objects.first()):
        return owner
    known = DataOwner("cluster", row.address, row.uid or None)
    return owner.take_over(known, f"the database {connection.settings_dict['NAME']}", REMEDY)


@transaction.atomic
def claim_database(owner: DataOwner) -> None:
    # Of two workers that start at once, the second waits here and then sees the first one's row.
    OwnerRecord.objects.select_for_update().get_or_create(_columns(owner), id=1)
    OwnerRecord.objects.update(**_columns(check_owner(owner)))


def forget_owner() -> None:
    """A worker checks the owner only as it starts, so one that runs would go on writing beside another cluster's."""
    if names := ", ".join(Worker.objects.alive().values_list("name", flat=True)):
        raise BadInput(f"Cannot forget the cluster while its workers run: {names}. Stop them first.")
    OwnerRecord.objects.all().delete()


def wait_for_conflicting_workers(revision: PolicyRevision, observe: bool) -> PolicyRevision:
    """Waits for workers that no Lease would keep apart from this one. Returns the revision that is active by then."""
    said = ""
    while conflict := _other_workers() if observe else _workers_with_another_lease(revision):
        if conflict != said:
            logger.warning("The worker waits until these have stopped: %s", said := conflict)
        time.sleep(RETRY_SECONDS)
        revision = active_revision() or revision
    return revision


def _other_workers() -> str:
    names = ", ".join(Worker.objects.alive().order_by("name").values_list("name", flat=True))
    return names and f"{names}. An observer beside them would record everything twice."


def _workers_with_another_lease(revision: PolicyRevision) -> str:
    """A worker keeps the Lease of the revision that it started with."""
    ours, names = readable(revision), []
    for worker in Worker.objects.alive().filter(observe=False).order_by("name"):
        theirs = readable(PolicyRevision.objects.filter(pk=worker.started_with_revision or 0).first())
        if ours and theirs and lease_of(theirs) != lease_of(ours):
            names.append(worker.name)
    return f"{', '.join(names)}. They use another Lease, so two workers would bind at once." if names else ""


def _columns(owner: DataOwner) -> dict[str, str]:
    return {"address": owner.address, "uid": owner.uid or ""}
