from datetime import UTC, datetime

import pytest

from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import LedgerEntry, Outcome, PodReport, PodState, Totals
from scheduler_core.models import (
    Bucket,
    DecisionRecord,
    LedgerRecord,
    NodeRecord,
    NodeTransition,
    PodRecord,
    ServiceRecord,
    StoredRoster,
)
from tests.builders import decode, owned_by, service
from tests.scheduler_core.worker.reports import EVIDENCE, NOON, ROSTER, a_pod, decision, placed, report, seen, waiting
from tests.writer import Writer

pytestmark = pytest.mark.django_db

WEB = decode(service("web", {"app": "web"}))


def when(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def write(*reports):
    Writer().write(reports)


def column(model, field):
    return sorted(model.objects.values_list(field, flat=True))


def test_a_decision_reads_back_whole():
    write(report(decisions=[decision("web", node="a", at=NOON + 0.25, waited=3.0, cause="why", message="in full")]))

    row = DecisionRecord.objects.get()
    assert (row.pod_uid, row.namespace, row.name, row.node) == ("uid-web", "default", "web", "a")
    assert (row.outcome, row.profile, row.revision, row.cause, row.message) == ("bound", "berth", 1, "why", "in full")
    assert (row.at, row.last_at, row.seconds, row.waited) == (when(NOON + 0.25), when(NOON + 0.25), 0.001, 3.0)
    assert (row.evidence, row.roster) == (EVIDENCE, ROSTER)


@pytest.mark.parametrize("count", [1, 127, 128, 129, 391])
def test_decisions_of_one_instant_are_all_kept_in_order_and_share_a_roster(count):
    names = [f"pod-{number}" for number in range(count)]
    write(report(decisions=[decision(name, roster=tuple(list(ROSTER))) for name in names]))  # noqa: C414

    assert [row.name for row in DecisionRecord.objects.order_by("id")] == names
    assert StoredRoster.objects.count() == 1


def test_a_repeat_refreshes_its_row_and_a_new_reason_begins_another():
    def refused(seconds, message, repeats):
        attempt = decision("web", Outcome.UNSCHEDULABLE, at=NOON + seconds, message=message, repeats=repeats)
        return report(decisions=[attempt])

    write(refused(0, "0/1", False), refused(5, "0/2", True), refused(9, "0/3", True), refused(20, "taint", False))

    assert [(row.at, row.last_at, row.attempts, row.message) for row in DecisionRecord.objects.all()] == [
        (when(NOON + 20), when(NOON + 20), 1, "taint"),
        (when(NOON), when(NOON + 9), 3, "0/3"),
    ]


def test_history_is_found_by_time():
    write(report(decisions=[decision(f"at-{second}", at=NOON + second) for second in range(4)]))

    assert [row.name for row in DecisionRecord.objects.since(when(NOON + 1)).before(when(NOON + 3))] == ["at-2", "at-1"]


def test_a_pod_reads_back_whole():
    meta = owned_by("ReplicaSet", "web-5d") | {"creationTimestamp": "2026-01-02T03:04:05Z"}
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "as written"}]}
    pod = a_pod("web", labels={"pod-template-hash": "5d"}, meta=meta, priority=7, status=status)
    write(report(pods=[PodReport(pod, PodState.UNSCHEDULABLE, "", ("web", "all"), "cause", "message")]))

    assert PodRecord.objects.pending().of_service("default", "web").values().get() == {
        "uid": "uid-web",
        "namespace": "default",
        "name": "web",
        "state": "unschedulable",
        "node": "",
        "ready": False,
        "services": " web all ",
        "gang": "",
        "queue": "",
        "revision": "5d",
        "owner": "ReplicaSet/web-5d",
        "cause": "cause",
        "created": datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC),
        "scheduler_name": "berth",
        "priority": 7,
        "only_berth_refuses": False,
        "labels": {"pod-template-hash": "5d"},
        "requests": {"cpu": 100, "pods": 1},
        "message": "message",
        "status_message": "as written",
    }
    assert not PodRecord.objects.of_service("default", "we").exists()


def test_a_node_reads_back_whole_and_follows_its_requests():
    write(report(nodes=[seen("a", "east")]), report(nodes=[seen("a", "east", requested={"cpu": 500})]))

    row = NodeRecord.objects.get()
    assert (row.state, row.since, row.zone, row.requested) == ("Ready", when(NOON), "east", {"cpu": 500})
    assert (row.allocatable["cpu"], row.labels["kubernetes.io/hostname"], row.taints) == (4000, "a", [])


def test_a_node_has_a_transition_for_each_change_of_state_and_none_for_a_new_leader():
    write(*(report(nodes=[seen("a", state=state)]) for state in (NodeState.READY, NodeState.READY, NodeState.GONE)))
    write(report(fresh_start=True, nodes=[seen("a", state=NodeState.GONE)]))

    assert [row.state for row in NodeTransition.objects.order_by("id")] == ["Ready", "Gone"]


def test_what_is_removed_leaves_the_mirror_and_its_decisions_stay():
    entry = LedgerEntry(a_pod("web"), written=1, held_back=2, held_text="newest", due_at=NOON + 60)
    writer = Writer()
    writer.write([report(pods=[waiting("web")], nodes=[seen("a")], services=[WEB], ledger=[entry])])
    assert LedgerRecord.objects.values_list("held_back", "held_text", "due_at").get() == (2, "newest", when(NOON + 60))

    gone = {"removed_pods": ["uid-web"], "forgotten_nodes": ["a"], "removed_services": ["default/web"]}
    writer.write([report(decisions=[decision("web")], **gone)])

    assert not any(model.objects.exists() for model in (PodRecord, NodeRecord, ServiceRecord, LedgerRecord))
    assert DecisionRecord.objects.get().roster == ROSTER


def test_a_fresh_start_deletes_what_went_meanwhile_but_only_once_it_has_caught_up():
    write(report(pods=[placed("stays"), placed("late"), placed("went")], nodes=[seen("a"), seen("b")], services=[WEB]))

    writer = Writer()
    writer.write([report(fresh_start=True, caught_up=False, pods=[placed("stays")], nodes=[seen("a")])])
    assert column(PodRecord, "name") == ["late", "stays", "went"]

    writer.write([report(pods=[placed("late")])])
    assert column(PodRecord, "name") == ["late", "stays"]
    assert (column(NodeRecord, "name"), column(ServiceRecord, "name")) == (["a"], [])


def test_a_services_spread_counts_ready_pods_in_every_zone():
    def spread():
        return ServiceRecord.objects.values_list("pods", "ready", "ready_by_zone", "skew", "largest_share").get()

    def member(name, on, **options):
        return placed(name, on, ("web",), **options)

    pods = [member("1", "a"), member("2", "a"), member("3", "a"), member("4", "b"), member("5", "b", ready=False)]
    nodes = [seen("a", "east"), seen("b", "west"), seen("c", "north")]
    writer = Writer()
    writer.write([report(pods=[*pods, placed("other", "c")], services=[WEB]), report(nodes=nodes)])
    assert spread() == (5, 4, {"east": 3, "west": 1, "north": 0}, 3, 0.75)

    leaving = member("2", "a", state=PodState.TERMINATING)
    writer.write([report(removed_pods=["uid-1"], pods=[leaving], forgotten_nodes=["c"])])
    assert spread() == (3, 2, {"east": 1, "west": 1}, 0, 0.5)


def test_buckets_add_up_across_leaders():
    refused = decision("big", Outcome.UNSCHEDULABLE, waited=50.0)
    write(report(NOON, decisions=[decision("a", waited=2.0), refused], totals=Totals(written=1)))
    write(report(NOON + 9, decisions=[decision("b", at=NOON + 9, waited=1.0)], totals=Totals(held_back=4)))
    write(report(NOON + 10, totals=Totals(unchanged=1)), report(NOON + 20))

    fields = ("start", "attempts", "bound", "unschedulable", "waited_seconds", "written", "held_back", "unchanged")
    assert list(Bucket.objects.values_list(*fields)) == [
        (when(NOON), 3, 2, 1, 3.0, 1, 4, 0),
        (when(NOON + 10), 0, 0, 0, 0, 0, 0, 1),
    ]


def test_text_from_the_cluster_stays_text():
    write(report(pods=[waiting("web", message="100%s '); -- \0 é")]))

    assert PodRecord.objects.get().message == "100%s '); -- \ufffd é"


def test_a_time_past_the_calendar_is_stored_as_a_far_one():
    write(report(ledger=[LedgerEntry(a_pod("web"), due_at=float("inf"))]))

    assert LedgerRecord.objects.get().due_at.year == 9000
