"""Each user makes and revokes their own API tokens. Admins see and revoke everyone's."""

from typing import cast
from uuid import uuid4

from django import forms
from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from dashboard.access import audit
from scheduler_core.models import ApiToken


class TokenForm(forms.Form):
    name = forms.CharField(label="What it is for", max_length=100)
    # A reload of the page that shows the secret sends the same form again.
    form_id = forms.UUIDField(widget=forms.HiddenInput, initial=uuid4, required=False)


@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form, secret, repeated = TokenForm(request.POST if request.method == "POST" else None), "", ""
    if form.is_valid():
        name = form.cleaned_data["name"]
        try:
            with transaction.atomic():
                secret = ApiToken.issue(user, name, form.cleaned_data["form_id"])
                audit.log(audit.Action.USER_CHANGED, f"{user}: made the API token {name!r}")
        except IntegrityError:
            repeated = name
        form = TokenForm()
    context = {"form": form, "secret": secret, "repeated": repeated, "tokens": _revocable(request)}
    return render(request, "pages/tokens.html", context)


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(_revocable(request), pk=token_id)
    token.delete()
    audit.log(audit.Action.USER_CHANGED, f"{token.user}: revoked the API token {token.name!r}")
    return redirect("tokens")


def _revocable(request: HttpRequest) -> QuerySet[ApiToken]:
    tokens = ApiToken.objects.select_related("user")
    return tokens if request.user.has_perm("auth.change_user") else tokens.filter(user=cast(User, request.user))
