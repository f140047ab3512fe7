"""What the commands that use Django do first."""

import os

from dashboard.data_folder import DataFolder


def run_django_command(argv: list[str]) -> None:
    from django.core.management import execute_from_command_line

    if not os.environ.get("DATABASE_URL"):
        DataFolder.current().create()
    execute_from_command_line(["berth", *argv])
