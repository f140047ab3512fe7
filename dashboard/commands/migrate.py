"""Creates or upgrades the database's tables and, if there is no user yet, the user admin."""

import django

from dashboard.arguments import Parser
from dashboard.startup import create_first_user, ensure_data_folder, migrate


def main(argv: list[str]) -> int:
    Parser("migrate", __doc__).parse_args(argv)
    ensure_data_folder()
    django.setup()
    migrate()
    print("The database is up to date.")
    if how_to_log_in := create_first_user():
        print(how_to_log_in)
    return 0
