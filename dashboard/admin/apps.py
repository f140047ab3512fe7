from django.contrib.admin.apps import SimpleAdminConfig


class BerthAdminConfig(SimpleAdminConfig):
    """Registers only Berth's own pages. Those of other apps would let one edit the groups or erase failed logins."""

    default_site = "dashboard.admin.site.BerthSite"

    def ready(self) -> None:
        super().ready()
        from django.contrib import admin
        from django.contrib.auth.models import Group, User

        from dashboard.admin.audit import AuditAdmin
        from dashboard.admin.grants import GroupGrantAdmin
        from dashboard.admin.policy.revisions import RevisionAdmin
        from dashboard.admin.users import UserAdmin
        from scheduler_core.models import AuditEntry, GroupGrant, PolicyRevision

        admin.site.unregister([User, Group])  # Importing Django's UserAdmin registered them.
        admin.site.register(PolicyRevision, RevisionAdmin)
        admin.site.register(User, UserAdmin)
        admin.site.register(GroupGrant, GroupGrantAdmin)
        admin.site.register(AuditEntry, AuditAdmin)
