"""Advice in /api/v1/. A worker makes it, so a first call finds none yet: ask again while `working` is true."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse
from ninja import Router
from ninja.errors import HttpError
from pydantic import Field

from dashboard.access.scopes import scoped
from dashboard.advice.questions import Asked, ask_what_if, assessed_capacity, fixes_for, forecast_named, ranked_backlog
from dashboard.api.schemas import Out
from dashboard.queries.filters import Text
from dashboard.queries.pod import pod_detail
from scheduler_core.advice.capacity.report import Capacity
from scheduler_core.advice.what_if.forecast import Forecast
from scheduler_core.advice.what_if.scenario import LARGEST_MANIFEST, Scenario
from scheduler_core.errors import BadInput
from scheduler_core.spelling import NAMESPACE_NAME
from scheduler_core.worker.questions.asking import TooManyQuestions

RETRY_SECONDS = 10

router = Router()


class ChangeOut(Out):
    kind: str
    namespace: str
    name: str
    patch: dict[str, Any] = Field(description="A JSON merge patch, or the whole object where it is new")


class FixOut(Out):
    summary: str = Field(description="For people: its wording may change")
    nodes: list[str]
    changes: list[ChangeOut]
    gives_up: str
    command: str


class AutoscalerOut(Out):
    reason: str
    message: str
    at: datetime | None


class ProgressOut(Out):
    working: bool = Field(False, description="A newer answer is on its way")
    error: str = Field("", description="Why the last attempt gave no answer")
    answered_at: datetime | None = None


class FixesOut(ProgressOut):
    autoscaler: AutoscalerOut | None = None
    notes: list[str] = []
    fixes: list[FixOut] = Field([], description="The least disruptive first")


class ReliefOut(Out):
    fix: FixOut
    places: int


class BacklogOut(ProgressOut):
    refused: int | None = None
    changes: list[ReliefOut] = []
    notes: list[str] = []


class WhatIfIn(Scenario, frozen=True, forbid_unknown_fields=True):
    """Changes that are all made at one instant. `namespace` is for the objects of `manifest` that name none."""

    manifest: Annotated[str, msgspec.Meta(max_length=LARGEST_MANIFEST)] = ""
    namespace: str = ""


class WhatIfOut(msgspec.Struct):
    """Call `url` again while `working` is true. Then there is a `forecast`, or else an `error`."""

    id: str
    url: str
    title: str
    working: bool
    stage: str
    progress: float
    error: str
    answered_at: datetime | None
    forecast: Forecast | None


class CapacityOut(msgspec.Struct):
    """`capacity` is null until a worker has answered. While `working` is true, a newer one is on its way."""

    working: bool
    error: str
    answered_at: datetime | None
    capacity: Capacity | None


# These are made of the command line's own structs, so that the API has every change and every field that it has.
(_IN, _OUT, _CAPACITY), STRUCT_SCHEMAS = msgspec.json.schema_components(
    [WhatIfIn, WhatIfOut, CapacityOut], ref_template="#/components/schemas/{name}"
)


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


@router.post(
    "/what-if/",
    response={202: None},
    openapi_extra={"requestBody": _json(_IN) | {"required": True}, "responses": {202: _json(_OUT)}},
)
@scoped
def what_if(request: HttpRequest) -> HttpResponse:
    """Asks for a forecast. Nothing in the cluster changes, and the manifest is not stored."""
    try:
        given = msgspec.json.decode(request.body, type=WhatIfIn)
        scenario = Scenario(**{field: getattr(given, field) for field in Scenario.__struct_fields__})
        manifest = given.manifest if given.manifest.strip() else ""
        scenario.check(has_manifest=bool(manifest))
        if given.namespace and not NAMESPACE_NAME.fullmatch(given.namespace):
            raise BadInput(f"{given.namespace!r} is not the name of a namespace.")
        user = request.auth.get_username()  # type: ignore[attr-defined]
        question = ask_what_if(scenario, manifest, given.namespace, user)
    except (msgspec.DecodeError, UnicodeError, BadInput) as error:
        raise HttpError(422, str(error)) from None
    except TooManyQuestions as refusal:
        return JsonResponse({"detail": str(refusal)}, status=429, headers={"Retry-After": RETRY_SECONDS})
    return _what_if_response(request, Asked(question, None), status=202)


@router.get("/what-if/{id}/", openapi_extra={"responses": {200: _json(_OUT)}})
@scoped
def forecast(request: HttpRequest, id: Text) -> HttpResponse:
    """How far a what-if has got, and then its forecast, as `berth simulate --output json` prints it."""
    if (asked := forecast_named(id)) is None:
        raise HttpError(404, "Berth has no record of that what-if. Answers are kept for a day.")
    return _what_if_response(request, asked)


def _what_if_response(request: HttpRequest, asked: Asked[Forecast], status: int = 200) -> HttpResponse:
    question = asked.question
    out = WhatIfOut(
        id=question.subject,
        url=request.build_absolute_uri(reverse("api:forecast", args=[question.subject])),
        title=question.title,
        stage=question.stage if question.under_way else "",
        progress=1 if asked.answer else question.progress,
        forecast=asked.answer,
        **progress_of(asked),
    )
    return HttpResponse(msgspec.json.encode(out), "application/json", status)


@router.get("/pods/{namespace}/{name}/fixes/", response=FixesOut)
@scoped
def fixes(request: HttpRequest, namespace: Text, name: Text) -> dict[str, Any]:
    """Tested changes that would let a refused pod fit. Any other pod has none."""
    if (details := pod_detail(namespace, name)) is None:
        raise HttpError(404, "Berth has no record of that pod.")
    if (asked := fixes_for(details)) is None:
        return {}
    if (found := asked.answer) is None:
        return progress_of(asked)
    return progress_of(asked) | {
        "autoscaler": found.autoscaler,
        "notes": found.advice.notes,
        "fixes": found.advice.fixes,
    }


@router.get("/backlog/", response=BacklogOut)
@scoped
def backlog(request: HttpRequest) -> dict[str, Any]:
    """Changes to the cluster, by how many refused pods each would place."""
    asked = ranked_backlog()
    found = asked.answer
    return progress_of(asked) | (
        {"refused": found.refused, "changes": found.changes, "notes": found.notes} if found else {}
    )


@router.get("/capacity/", openapi_extra={"responses": {200: _json(_CAPACITY)}})
@scoped
def capacity(request: HttpRequest) -> HttpResponse:
    """Each pool's room and the nodes that could go, as `berth capacity --output json` prints them."""
    asked = assessed_capacity()
    out = CapacityOut(capacity=asked.answer, **progress_of(asked))
    return HttpResponse(msgspec.json.encode(out), "application/json")


def progress_of(asked: Asked[Any]) -> dict[str, Any]:
    question = asked.question
    return {"working": question.under_way, "error": question.problem, "answered_at": question.answered_at}
