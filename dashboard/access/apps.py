from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class AccessConfig(AppConfig):
    name = "dashboard.access"

    def ready(self) -> None:
        from dashboard.access import accounts, audit, roles  # noqa: F401 (importing them connects their receivers)

        post_migrate.connect(roles.create_groups, sender=apps.get_app_config("scheduler_core"))
