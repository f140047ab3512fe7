"""Ties the database of `berth web` and `berth worker` to one cluster. Import it once Django is set up."""

from django.db import connection, transaction

from dashboard.owner import Owner
from scheduler_core.errors import BadInput
from scheduler_core.models import OwnerRecord, Worker

REMEDY = (
    "Give each cluster its own DATABASE_URL and REDIS_URL. "
    "If this cluster replaces that one, stop that one's workers and run `berth migrate --forget-cluster`."
)


def check_owner(owner: Owner) -> Owner:
    """Raises WrongOwner if the database is another cluster's, and otherwise returns the owner to store."""
    if not (row := OwnerRecord.objects.first()):
        return owner
    known = Owner("cluster", row.address, row.uid or None)
    return owner.take_over(known, f"the database {connection.settings_dict['NAME']}", REMEDY)


@transaction.atomic
def claim_database(owner: Owner) -> None:
    # Of two workers that start at once, the second waits here and then sees the first one's row.
    OwnerRecord.objects.select_for_update().get_or_create(_columns(owner), id=1)
    OwnerRecord.objects.update(**_columns(check_owner(owner)))


def forget_owner() -> None:
    """A worker checks the owner only as it starts, so one that runs would go on writing beside another cluster's."""
    if names := ", ".join(Worker.objects.alive().values_list("name", flat=True)):
        raise BadInput(f"Cannot forget the cluster while its workers run: {names}. Stop them first.")
    OwnerRecord.objects.all().delete()


def _columns(owner: Owner) -> dict[str, str]:
    return {"address": owner.address, "uid": owner.uid or ""}
