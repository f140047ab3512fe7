"""Users, each with one role in place of Django's flags, groups and permissions."""

from typing import Any

from axes.utils import reset
from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminUserCreationForm
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import URLPattern

from dashboard.access.roles import Role, give_role, role_of
from dashboard.templatetags.words import clock


def _role_field() -> forms.ChoiceField:
    help_text = "Operators read. Admins also edit policy and users, and can pause scheduling."
    return forms.ChoiceField(choices=Role, initial=Role.OPERATOR, help_text=help_text)


class NewUserForm(AdminUserCreationForm):
    role = _role_field()


class UserForm(forms.ModelForm):  # type: ignore[type-arg]
    role = _role_field()
    editor: User

    class Meta:
        model = User
        fields = ["username", "email", "is_active"]
        help_texts = {"is_active": "Turn this off to end the user's sessions and tokens, and keep the account."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["role"] = role_of(self.instance)

    def clean(self) -> None:
        """Whoever edits stays an admin, so there is always one left."""
        super().clean()
        if self.instance == self.editor:
            if self.cleaned_data.get("role") == Role.OPERATOR:
                self.add_error("role", "Only another admin can make you an operator.")
            if not self.cleaned_data.get("is_active"):
                self.add_error("is_active", "Only another admin can disable your account.")


class UserAdmin(auth_admin.UserAdmin):  # type: ignore[type-arg]
    actions = None
    add_form = NewUserForm
    add_form_template = "admin/change_form.html"
    add_fieldsets = ((None, {"fields": ["username", "role", "usable_password", "password1", "password2"]}),)
    form = UserForm
    fieldsets = ((None, {"fields": ["username", "email", "role", "is_active"]}),)
    list_display = ["username", "email", "role", "state", "logged_in"]
    list_filter = []
    sortable_by = []

    def get_urls(self) -> list[URLPattern]:
        """The audit log is the history."""
        return [url for url in super().get_urls() if url.name != "auth_user_history"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related("groups")

    def get_form(self, request: HttpRequest, obj: User | None = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change=change, **kwargs)  # A new class on every call.
        form.editor = request.user
        return form

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj != request.user and super().has_delete_permission(request, obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """A user's tokens go with the user, and need no permission of their own."""
        objects, counts, _, protected = super().get_deleted_objects(objs, request)
        return objects, counts, set(), protected

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        give_role(form.instance, Role(form.cleaned_data["role"]))

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        """Django calls this after any edit, a new password too. It is the way to lift a lock-out."""
        reset(username=obj.username)
        return super().log_change(request, obj, message)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return super().changelist_view(request, {"title": "Users"})

    def role(self, user: User) -> str:
        return role_of(user).label

    def state(self, user: User) -> str:
        return "Active" if user.is_active else "Disabled"

    @admin.display(description="Last login (UTC)")
    def logged_in(self, user: User) -> str:
        return clock(user.last_login) if user.last_login else "Never"
