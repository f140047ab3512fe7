"""Creates or upgrades the database's tables and, if there is no user yet, the user admin."""

import django

from berth.arguments import Parser
from berth.processes.startup import create_first_user, migrate, require_production_settings


def main(argv: list[str]) -> int:
    parser = Parser("migrate", __doc__)
    parser.add_argument(
        "--forget-cluster", action="store_true", help="give the database to the cluster of the next worker that starts"
    )
    parser.add_no_random_password()
    arguments = parser.parse_args(argv)
    require_production_settings("migrate", ["DATABASE_URL"])
    django.setup()
    migrate()
    print("The database is up to date.")
    if arguments.forget_cluster:
        from berth.processes.shared_database import forget_owner

        forget_owner()
        print("It will belong to the cluster of the next worker that starts.")
    if how_to_log_in := create_first_user(random_password=not arguments.no_random_password):
        print(how_to_log_in)
    return 0
