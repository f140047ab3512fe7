import time

import pytest
from django.apps import apps
from django.utils import timezone

from scheduler_core.cluster.health import NodeState
from scheduler_core.engine.reporting.reports import Outcome
from scheduler_core.models import Bucket, DecisionRecord, NodeTransition, StoredRoster
from scheduler_core.worker.records import retention
from scheduler_core.worker.records.size_limit import SizeLimit
from tests.scheduler_core.worker.reports import decision, report, seen, waiting
from tests.writer import Writer

pytestmark = pytest.mark.django_db


def days_ago(days):
    return time.time() - days * 86_400


def prune():
    pruning = retention.Retention()
    while pruning.step():
        pass
    return [row.name for row in DecisionRecord.objects.order_by("id")]


def test_what_is_older_than_the_limit_goes_with_the_rosters_that_only_it_used():
    old, new = days_ago(8), days_ago(6)
    decisions = [decision("old", at=old, roster=("gone",)), decision("also-old", at=old), decision("new", at=new)]
    Writer().write([report(old, decisions=decisions[:2]), report(new, decisions=decisions[2:])])

    assert prune() == ["new"]
    assert StoredRoster.objects.get().digest == DecisionRecord.objects.get().roster_digest
    assert Bucket.objects.get().bound == 1


def test_only_the_newest_decisions_are_kept_and_each_step_deletes_few(settings, monkeypatch):
    settings.BERTH_RETENTION_DECISIONS = 3
    monkeypatch.setattr(retention, "ROWS_A_STEP", 4)
    Writer().write([report(decisions=[decision(f"pod-{number}", at=days_ago(1)) for number in range(20)])])

    assert retention.Retention().step()
    assert DecisionRecord.objects.count() == 16
    assert prune() == ["pod-17", "pod-18", "pod-19"]


def test_a_pod_that_still_waits_keeps_its_latest_decision_and_that_ones_roster():
    attempts = [decision("stuck", Outcome.UNSCHEDULABLE, at=days_ago(d), roster=(f"n{d}",)) for d in (30, 20)]
    Writer().write([report(decisions=attempts, pods=[waiting("stuck")])])

    assert prune() == ["stuck"]
    assert StoredRoster.objects.get().digest == DecisionRecord.objects.get().roster_digest
    assert DecisionRecord.objects.get().roster == ("n20",)


def test_a_node_keeps_the_transition_into_its_present_state():
    first = [seen(name, state=NodeState.UNINITIALIZED, since=days_ago(31)) for name in ("kept", "forgotten")]
    later = report(nodes=[seen("kept", since=days_ago(30))], forgotten_nodes=["forgotten"])
    Writer().write([report(nodes=first), later])

    prune()

    assert list(NodeTransition.objects.values_list("node", "state")) == [("kept", "Ready")]


def test_a_node_that_flaps_keeps_only_the_newest_transitions_and_a_steady_one_its_last(monkeypatch):
    monkeypatch.setattr(retention, "TRANSITIONS_KEPT", 3)
    states = [NodeState.READY, NodeState.NOT_READY] * 5
    Writer().write([report(nodes=[seen("steady")]), *(report(nodes=[seen("flaps", state=state)]) for state in states)])

    prune()

    assert list(NodeTransition.objects.values_list("node", flat=True)) == ["flaps"] * 3 + ["steady"]


def test_a_decision_whose_id_ran_ahead_of_its_time_keeps_its_roster(settings):
    settings.BERTH_RETENTION_DECISIONS = 1
    at = days_ago(1)
    Writer().write([report(decisions=[decision(name, at=at) for name in ("first", "second")])])

    assert prune() == ["second"]
    assert StoredRoster.objects.get().digest == DecisionRecord.objects.get().roster_digest


@pytest.mark.parametrize("by_the_same_worker", [True, False])
def test_a_decision_that_is_reported_late_does_not_age_the_roster_of_newer_ones(by_the_same_worker):
    writer = Writer()
    writer.write([report(decisions=[decision("new", at=days_ago(6))])])
    (writer if by_the_same_worker else Writer()).write([report(decisions=[decision("late", at=days_ago(8))])])

    assert "new" in prune()
    assert StoredRoster.objects.get().used_at >= DecisionRecord.objects.first().at


def test_each_table_is_pruned_or_has_a_reason_not_to_be():
    as_large_as_the_cluster = {"PodRecord", "NodeRecord", "ServiceRecord", "LedgerRecord", "WorkloadRecord"}
    fixed = {"QueueRecord", "Controls", "ChangeCounter", "OwnerRecord", "ContentType", "Permission", "Group"}
    what_people_did = {"User", "UserLimit", "GroupGrant", "ApiToken", "PolicyRevision", "AuditEntry", "LogEntry"}
    pruned_by_axes_or_turned_off = {"AccessAttempt", "AccessAttemptExpiration", "AccessLog", "AccessFailureLog"}

    pruned = {due.model for due in retention._survey(timezone.now(), SizeLimit(1 << 20))}

    others = {model.__name__ for model in apps.get_models() if model not in pruned}
    assert others == as_large_as_the_cluster | fixed | what_people_did | pruned_by_axes_or_turned_off
