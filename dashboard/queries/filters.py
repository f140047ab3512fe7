"""The query parameters of each list. A page and its route in the API take the same parameters."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, model_validator

from dashboard.queries.labels import LABEL_KEY, parse_selector
from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import Outcome, PodState
from scheduler_core.objects.node import ZONE

NO_OWNER = "none"


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("It holds a NUL character")
    return text


def _selector(text: str) -> str:
    parse_selector(text)
    return text


def _in_utc_unless_told(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Text = Annotated[str, Field(max_length=2000), AfterValidator(_storable)]
SelectorText = Annotated[Text, AfterValidator(_selector), Field(description="A label selector, as for `kubectl -l`")]
Moment = Annotated[datetime, AfterValidator(_in_utc_unless_told)]
DecisionId = Annotated[int, Field(ge=0, lt=1 << 63)]


class ListFilter(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields, and a pasted name brings spaces along."""
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
        return {name: value for name, value in trimmed.items() if value != ""}


class Limited(ListFilter):
    limit: int = Field(default=50, ge=1, le=500)


class Paged(Limited):
    page: int = Field(default=1, ge=1, le=1_000_000)


class Searched(Paged):
    q: Text = Field(default="", description="Part of a name")


class Charted(ListFilter):
    period: Literal["hour", "6-hours", "day", "week"] = Field(default="hour", description="Of the history")


class QueueFilter(Paged, Charted):
    pass


class NameFilter(ListFilter):
    q: Text = Field(description="Part of a name, or of `namespace/name`")
    namespace: Text = ""


class PodFilter(Searched):
    state: Literal["waiting", "pending", "all"] | PodState = Field(
        default="waiting",
        description="`pending` is every pod without a node; `waiting` adds those placed and not started",
    )
    namespace: Text = ""
    selector: SelectorText = ""
    cause: Text = ""
    owner: Text = Field(default="", description=f"Such as `ReplicaSet/web-5d4f`, or `{NO_OWNER}`")
    node: Text = ""
    gang: Text = ""
    sort: Literal["state", "-state", "name", "-name", "age", "-age", "cause", "-cause", "pods", "-pods"] = "state"


class PodDetailFilter(ListFilter):
    decision: DecisionId | None = Field(default=None, description="An earlier decision, in place of the last")
    node: Text = Field(default="", description="Asks why the pod did not go to this node")


class NodeFilter(Searched):
    state: Literal["dormant", "all"] | NodeState | None = Field(
        default=None, description="By default, all but dormant nodes"
    )
    selector: SelectorText = ""
    sort: Literal[
        "state", "-state", "name", "-name", "zone", "-zone", "cpu", "-cpu", "memory", "-memory", "pods", "-pods"
    ] = "state"


class MapFilter(NodeFilter):
    group: Annotated[Text, Field(pattern=f"^{LABEL_KEY}$")] = ZONE
    color: Literal["state", "cpu", "memory", "pods"] = "state"


class ServiceFilter(Searched):
    namespace: Text = ""
    sort: Literal["risk", "-risk", "name", "-name", "ready", "-ready", "skew", "-skew"] = "-risk"


class WorkloadFilter(Searched):
    namespace: Text = ""
    kind: Text = Field(default="", description="Such as `Deployment` or `gang`, in any case")
    short: bool = Field(default=False, description="Only those that are short of pods")
    sort: Literal["short", "-short", "name", "-name", "kind", "-kind", "wanted", "-wanted"] = "-short"


class LedgerFilter(Searched):
    namespace: Text = ""
    sort: Literal[
        "due", "-due", "name", "-name", "written", "-written", "unchanged", "-unchanged", "held_back", "-held_back"
    ] = "due"


class StatusUpdatesFilter(LedgerFilter, Charted):
    pass


class DecisionFilter(Limited):
    since: Moment | None = Field(default=None, description="In UTC, unless it has an offset")
    before: Moment | None = None
    pod: Text = Field(default="", description="`name` or `namespace/name`")
    node: Text = ""
    outcome: Outcome | None = None
    revision: int | None = Field(default=None, ge=0, lt=1 << 31)
    cursor: DecisionId | None = Field(default=None, description="Only decisions older than the one with this id")
