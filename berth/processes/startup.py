"""What the commands that use Django do first."""

import os
import secrets
import signal
import sys
from collections.abc import Sequence

from dashboard.data_folder import DataFolder
from scheduler_core.errors import BadInput, first_line

PRODUCTION_SETTINGS = ("DATABASE_URL", "REDIS_URL", "BERTH_SECRET_KEY")
FIRST_USER = "admin"


def run_django_command(argv: list[str]) -> None:
    import django.db
    from django.core.management import execute_from_command_line

    ensure_data_folder()
    try:
        execute_from_command_line(["berth", *argv])
    except django.db.DatabaseError as error:
        name = django.db.connection.settings_dict["NAME"]
        hint = "Check that BERTH_DATA_DIR or DATABASE_URL names one that Berth has run on."
        raise BadInput(f"Cannot use the database {name} ({first_line(error)}). {hint}") from None


def ensure_data_folder() -> None:
    if not os.environ.get("DATABASE_URL"):
        DataFolder.current().create()


def require_production_settings(command: str, names: Sequence[str] = PRODUCTION_SETTINGS) -> None:
    if missing := [name for name in names if not os.environ.get(name, "").strip()]:
        raise BadInput(f"`berth {command}` needs {', '.join(missing)}. `berth up` runs without them.")


def exit_on_sigterm() -> None:
    """The first process of a container ignores a signal for which it has no handler."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def unapplied_migrations() -> list[str]:
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    return [str(migration) for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes())]


def migrate() -> None:
    """Runs even with no migration to apply, since a first run that was cut short may not have made the groups."""
    import django.db
    from django.core.management import call_command

    try:
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    except django.db.DatabaseError as error:
        name = django.db.connection.settings_dict["NAME"]
        raise BadInput(f"Cannot bring the database {name} up to date: {first_line(error)}") from None


def create_first_user(random_password: bool) -> str:
    """Returns how to log in, or nothing if there are users already. A random password is told only this once."""
    from django.contrib.auth.models import User
    from django.db import transaction

    from dashboard.access.roles import Role, give_role

    if User.objects.exists():
        return ""
    given = os.environ.get("BERTH_ADMIN_PASSWORD", "").rstrip("\r\n")  # A Secret made with echo ends in a newline.
    password = given or (secrets.token_urlsafe(12) if random_password else None)
    with transaction.atomic():
        give_role(User.objects.create_superuser(FIRST_USER, password=password), Role.ADMIN)
    if given:
        return f"Log in as {FIRST_USER}, with BERTH_ADMIN_PASSWORD."
    if not password:
        return f"The user {FIRST_USER} cannot log in yet. Set a password with `berth changepassword {FIRST_USER}`."
    return f"Log in as {FIRST_USER}. The password is shown only this once: {password}"
