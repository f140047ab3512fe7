"""Each user makes and revokes their own API tokens."""

from typing import cast

from django import forms
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from dashboard.access import audit
from scheduler_core.models import ApiToken


class TokenForm(forms.Form):
    name = forms.CharField(label="What it is for", max_length=100)


@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form, secret = TokenForm(request.POST if request.method == "POST" else None), ""
    if form.is_valid():
        secret = ApiToken.issue(user, form.cleaned_data["name"])
        audit.log(audit.Action.USER_CHANGED, f"{user}: made the API token {form.cleaned_data['name']!r}")
        form = TokenForm()
    return render(request, "pages/tokens.html", {"form": form, "secret": secret, "tokens": user.api_tokens.all()})


@require_POST
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(ApiToken, pk=token_id, user=request.user)
    token.delete()
    audit.log(audit.Action.USER_CHANGED, f"{request.user}: revoked the API token {token.name!r}")
    return redirect("tokens")
