"""/what-if/, one what-if's answer, and the preview that the admin's revision page follows."""

from itertools import islice
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from dashboard.advice.forms import WhatIfForm
from dashboard.advice.questions import ask_what_if, forecast_named, pair, ranked_backlog, read, recent_what_ifs
from dashboard.views.parameters import unknown
from scheduler_core.advice.capacity.pools import POOL_LABELS
from scheduler_core.advice.preview import Preview
from scheduler_core.advice.what_if.digest import grouped, headline, problem_lists, tone
from scheduler_core.advice.what_if.scenario import MOST_NEW_PODS
from scheduler_core.engine.reporting.reports import PodState
from scheduler_core.models import NodeRecord, PodRecord, Question
from scheduler_core.objects.workloads import TEMPLATE_HASH
from scheduler_core.simulation.simulation import MOST_OBJECTS
from scheduler_core.worker.questions.asking import TooManyQuestions

RECENT_SHOWN = 8
MOST_SUGGESTIONS = 500
PODS_SAMPLED = 2000  # For the names of workloads.
LONGEST_ADDRESS = 2000


def what_if(request: HttpRequest) -> HttpResponse:
    form = WhatIfForm(request.POST) if request.method == "POST" else WhatIfForm(initial=request.GET.dict())
    if form.is_valid():
        try:
            return _submit(form, request.user.get_username())
        except TooManyQuestions as refusal:
            form.add_error(None, str(refusal))
    # The form posts to ?form, so that the live refresh of a page with errors gets that page again.
    if form.errors or "form" in request.GET:
        return render(request, "advice/form_alone.html", _form_context(form), status=400 if form.errors else 200)
    refused = PodRecord.objects.filter(state=PodState.UNSCHEDULABLE).exists()
    context = {
        "backlog": ranked_backlog() if refused else None,
        "recent": list(islice(recent_what_ifs(), RECENT_SHOWN)),
    }
    return render(request, "advice/what_if.html", context | _form_context(form))


def _submit(form: WhatIfForm, user: str) -> HttpResponse:
    given = form.cleaned_data
    token = ask_what_if(form.scenario, given["manifest"], given["namespace"], user).subject
    # The address fills in the form again, so that the next question can be a variation of this one.
    query = urlencode({name: form.data[name] for name in given if form.data.get(name) and name != "manifest"})
    return redirect(f"/what-if/{token}/" + (f"?{query}" if 0 < len(query) <= LONGEST_ADDRESS else ""))


def forecast(request: HttpRequest, token: str) -> HttpResponse:
    if (asked := forecast_named(token)) is None:
        return unknown(request, "what-if", token)
    context = {"question": asked.question} | _form_context(WhatIfForm(initial=request.GET.dict()))
    if answer := asked.answer:
        context |= {
            "forecast": answer,
            "headline": headline(answer),
            "tone": tone(answer),
            "problem_lists": problem_lists(answer),
            "placed": grouped(answer.placed),
            "stranded": grouped(answer.stranded),
            "still_pending": grouped(answer.backlog),
        }
    return render(request, "advice/forecast.html", context)


def preview(request: HttpRequest, active: int, candidate: int) -> HttpResponse:
    """It only reads: a page that is left open must not keep a worker busy."""
    question = get_object_or_404(Question, kind=Question.Kind.PREVIEW, subject=pair(active, candidate))
    return render(request, "advice/preview.html", {"asked": read(question, Preview)})


def _form_context(form: WhatIfForm) -> dict[str, Any]:
    owners = PodRecord.objects.exclude(owner="").values_list("namespace", "owner", "labels")[:PODS_SAMPLED]
    workloads = {
        f"{namespace}/{owner.partition('/')[2].removesuffix(f'-{labels.get(TEMPLATE_HASH)}')}"
        for namespace, owner, labels in owners
        if not owner.startswith(("DaemonSet/", "Node/"))
    }
    nodes = NodeRecord.objects.all()
    labels = nodes.values_list("labels", flat=True)[:MOST_SUGGESTIONS]
    suggestions = {
        "pool-selectors": sorted({f"{key}={one[key]}" for one in labels for key in POOL_LABELS if key in one}),
        "namespace-names": sorted({namespace for namespace, _, _ in owners}),
        "node-names": nodes.order_by("name").values_list("name", flat=True)[:MOST_SUGGESTIONS],
        "zone-names": nodes.exclude(zone="").order_by("zone").values_list("zone", flat=True).distinct(),
        "workload-names": sorted(workloads)[:MOST_SUGGESTIONS],
    }
    limits = {"objects": MOST_OBJECTS, "pods": MOST_NEW_PODS}
    return {"form": form, "suggestions": suggestions, "limits": limits}
