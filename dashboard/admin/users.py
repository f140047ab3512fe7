"""Users, each with one role in place of Django's flags, groups and permissions."""

from typing import Any

from axes.utils import reset
from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminPasswordChangeForm, AdminUserCreationForm
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.html import escape

from dashboard.access.accounts import one_at_a_time, version_of
from dashboard.access.audit import acting_user
from dashboard.access.roles import Role, give_role, role_of
from dashboard.access.scopes import scope_of
from dashboard.admin.grants import Access, AccessForm, names_in
from dashboard.templatetags.words import clock
from scheduler_core.advice.words import some
from scheduler_core.models import UserLimit

CHANGED_MEANWHILE = "someone changed {} after you opened this page."
REACH = ("sees", "namespaces")


def _role_field() -> forms.ChoiceField:
    help_text = "Operators read. Admins always see the whole cluster, edit policy and users, and can pause scheduling."
    return forms.ChoiceField(choices=Role, initial=Role.OPERATOR, help_text=help_text)


class NewUserForm(AccessForm, AdminUserCreationForm):
    role = _role_field()


class UserForm(AccessForm, forms.ModelForm):  # type: ignore[type-arg]
    role = _role_field()
    version = forms.CharField(widget=forms.HiddenInput, required=False)

    class Meta:
        model = User
        fields = ["username", "email", "is_active"]
        help_texts = {"is_active": "Turn this off to end the user's sessions and tokens, and keep the account."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.update(role=role_of(self.instance), version=version_of(self.instance))
        limit = getattr(self.instance, "limit", None)
        self.initial["sees"] = Access.NAMESPACES if limit else Access.CLUSTER
        self.initial["namespaces"] = ", ".join(limit.namespaces) if limit else ""
        if limit and limit.groups:
            groups = escape(", ".join(limit.groups))  # Help is HTML, and these names come from the proxy.
            self.fields["namespaces"].help_text += f" The user also sees what these sign-on groups grant: {groups}."
        for field in self.visible_fields():
            field.field.show_hidden_initial = True  # So that `changed_data` compares with what the page showed.

    def clean(self) -> None:
        super().clean()
        if self.instance == acting_user():
            self._keep_own_access()
        # A form that is sent twice is stale the second time, but asks for what is stored already.
        differs = any(self.cleaned_data.get(field.name) != field.initial for field in self.visible_fields())
        if differs and self.cleaned_data.get("version") != self.initial["version"]:
            self._show_again_on_current_user()

    def _keep_own_access(self) -> None:
        """Whoever edits stays an admin who can log in, so there is always one left."""
        if self.cleaned_data.get("role") == Role.OPERATOR:
            self.add_error("role", "Only another admin can make you an operator.")
        if not self.cleaned_data.get("is_active"):
            self.add_error("is_active", "Only another admin can disable your account.")
        if settings.BERTH_SSO_HEADER and self.cleaned_data.get("username") not in (None, self.instance.username):
            self.add_error("username", "Single sign-on knows you by this name, so only another admin can change it.")

    def _show_again_on_current_user(self) -> None:
        edited = {name: self[name].data for name in self.changed_data if name != "version"}
        shown = {field.html_initial_name: field.initial for field in self.visible_fields()}
        self.data = {**self.initial, **shown, **edited}
        problem = CHANGED_MEANWHILE.format(self.instance)
        self.add_error(
            None, f"Not saved: {problem} The form now has their changes with yours. Check it, and save again."
        )


class PasswordForm(AdminPasswordChangeForm):  # type: ignore[type-arg]
    user: User
    version = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, user: User, *args: Any, **kwargs: Any) -> None:
        super().__init__(user, *args, initial={"version": version_of(user)}, **kwargs)

    def clean(self) -> dict[str, Any]:
        super().clean()
        given = self.cleaned_data
        if not given["set_usable_password"] and self.user == acting_user():
            self.add_error(None, "Only another admin can disable your password.")
        if given.get("version") != self.initial["version"]:
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data["version"] = self.initial["version"]
            if not self._asks_for_what_is_stored():
                self.add_error(
                    None, f"Not saved: {CHANGED_MEANWHILE.format(self.user)} Save again to go on regardless."
                )
        return given

    def _asks_for_what_is_stored(self) -> bool:
        """As a form that is sent twice does the second time."""
        if self.cleaned_data["set_usable_password"]:
            return self.user.check_password(self.cleaned_data.get("password1", ""))
        return not self.user.has_usable_password()


class UserAdmin(auth_admin.UserAdmin):  # type: ignore[type-arg]
    actions = None
    add_form = NewUserForm
    add_form_template = "admin/change_form.html"
    add_fieldsets = ((None, {"fields": ["username", "role", *REACH, "usable_password", "password1", "password2"]}),)
    change_password_form = PasswordForm
    form = UserForm
    fieldsets = ((None, {"fields": ["username", "email", "role", *REACH, "is_active", "version"]}),)
    list_display = ["username", "email", "role", "sees", "state", "logged_in"]
    list_filter = []
    sortable_by = []

    def get_urls(self) -> list[URLPattern]:
        urls = [url for url in super().get_urls() if url.name != "auth_user_history"]  # The audit log is the history.
        for url in urls:
            url.callback = one_at_a_time(url.callback)
        return urls

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).select_related("limit").prefetch_related("groups")

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        user = self.get_object(request, unquote(object_id))
        version = version_of(user) if user else ""
        if (
            user
            and request.POST
            and self.has_delete_permission(request, user)
            and request.POST.get("version") != version
        ):
            messages.error(request, f"Not deleted: {CHANGED_MEANWHILE.format(user)}")
            return redirect("admin:auth_user_change", user.pk)
        return super().delete_view(request, object_id, {"version": version})

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj != request.user and super().has_delete_permission(request, obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """A user's tokens go with the user, and need no permission of their own."""
        objects, counts, _, protected = super().get_deleted_objects(objs, request)
        return objects, counts, set(), protected

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        give_role(form.instance, Role(form.cleaned_data["role"]))
        if form.cleaned_data["sees"] == Access.CLUSTER:
            UserLimit.objects.filter(user=form.instance).delete()
        elif form.cleaned_data["sees"] == Access.NAMESPACES:
            namespaces = names_in(form.cleaned_data["namespaces"])
            UserLimit.objects.update_or_create({"namespaces": namespaces}, user=form.instance)

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> Any:
        """Django calls this after any edit, a new password too. Saving a user is how an admin lifts a lock-out."""
        reset(username=obj.username)
        return super().log_change(request, obj, message)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return super().changelist_view(request, {"title": "Users"})

    def role(self, user: User) -> str:
        return role_of(user).label

    def sees(self, user: User) -> str:
        if not hasattr(user, "limit"):  # Which spares a query for each such row.
            return Access.CLUSTER.label
        namespaces = scope_of(user).namespaces
        return Access.CLUSTER.label if namespaces is None else some(sorted(namespaces)) or "Nothing"

    def state(self, user: User) -> str:
        return "Active" if user.is_active else "Disabled"

    @admin.display(description="Last login (UTC)")
    def logged_in(self, user: User) -> str:
        return clock(user.last_login) if user.last_login else "Never"
