"""What admission, the controllers and the eviction API do to a change. A workload without pods gets them first."""

import copy
from random import Random

import pytest

from scheduler_core.advice.what_if.forecasting import simulate
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.node import ZONE
from tests import storage_builders as storage
from tests.advising import DEFAULT, NOW, budget, deployment, dump_of, forecast, member, quota, taint, workload
from tests.builders import container, manifest, node, owned_by, pod, pod_term
from tests.random_cluster import RandomCluster

NODES = [node("a", {ZONE: "east"}), node("b", {ZONE: "west"})]
PREFER_A = {
    "preferredDuringSchedulingIgnoredDuringExecution": [
        {"weight": 100, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["east"]}]}}
    ]
}
ON_A = {"affinity": {"nodeAffinity": PREFER_A}}
APART = {"affinity": {"podAntiAffinity": {REQUIRED: [pod_term({"app": "web"})]}}}
CLAIMS = [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}]


def names(entries):
    return sorted(entry.name for entry in entries)


def troubles(answer):
    return [trouble for trouble in answer.adds if trouble != "incomplete"]


def counts(answer):
    return len(answer.placed), len(answer.pending)


def rolling(**bounds):
    return {"type": "RollingUpdate", "rollingUpdate": bounds}


class TestAdmission:
    def test_more_fit_only_as_a_limit_range_sizes_them(self):
        defaults = manifest("LimitRange", "d", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]})

        assert forecast([*NODES, defaults], apply=[deployment("web", 1, cpu=None)], fit="web").room.more == 7

    def test_more_fit_only_as_far_as_a_quota_allows(self):
        room = forecast([*NODES, quota(pods=3), deployment("web", 1)], fit="web").room

        assert (room.more, room.cause) == (2, "Not created")

    def test_a_stateful_sets_claims_get_the_default_class(self):
        ssd = storage.late_class("ssd")
        ssd["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
        database = workload("StatefulSet", "db", 1, volumeClaimTemplates=CLAIMS)

        assert forecast([*NODES, ssd, database], fit="db").room.more == 7

    def test_a_quota_holds_a_scale_up_back(self):
        answer = forecast([*NODES, quota(cpu=3), deployment("web", 2, "500m")], scale=(("web", 20),))

        [short] = answer.not_created
        assert (counts(answer), short.name, short.pods, troubles(answer)) == ((4, 0), "web", 14, ["not-created"])
        assert "exceeded quota: team" in short.message

    def test_a_shortage_that_was_there_before_is_listed_and_not_counted(self):
        answer = forecast([*NODES, quota(pods=1), deployment("web", 2)], add=(("a", 1),))

        assert ([one.existing for one in answer.not_created], troubles(answer)) == ([True], [])

    def test_a_larger_quota_lets_the_rest_be_made(self):
        answer = forecast([*NODES, quota(pods=1), deployment("web", 3)], apply=[quota(pods=3)])

        assert (counts(answer), answer.not_created) == ((2, 0), [])

    def test_a_manifest_gets_the_priority_of_the_clusters_class(self):
        cluster = [node("a"), manifest("PriorityClass", "high", value=100), member("low", 0, "4", on="a")]

        answer = forecast(cluster, apply=[deployment("web", 1, priorityClassName="high")])

        assert [(one.name, one.by) for one in answer.preempted] == [("low-0", "default/web-new-0")]
        assert [(one.name, one.origin) for one in answer.pending] == [("low-0", "preempted")]

    @pytest.mark.parametrize(
        ("old", "change", "words"),
        [
            (
                workload("StatefulSet", "db", 0, volumeClaimTemplates=CLAIMS),
                {
                    "replicas": 1,
                    "volumeClaimTemplates": [CLAIMS[0] | {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}],
                },
                "spec.volumeClaimTemplates cannot be changed",
            ),
            (deployment("web", 1), {"selector": {"matchLabels": {}}}, "spec.selector cannot be changed"),
            (deployment("web", 1), {"strategy": rolling(maxSurge=0, maxUnavailable="0%")}, "may not be 0"),
            (workload("Job", "once"), workload("Job", "once", cpu="2")["spec"], "spec.template cannot be changed"),
            (storage.claim("c", size="2Gi"), storage.claim("c")["spec"], "cannot be made smaller"),
        ],
    )
    def test_an_update_that_the_api_server_refuses_changes_nothing(self, old, change, words):
        answer = forecast([*NODES, old], apply=[old | {"spec": old["spec"] | change}])

        [refused] = answer.not_created
        assert (words in refused.message, counts(answer)) == (True, (0, 0))

    def test_a_refusal_that_berth_cannot_repeat_is_believed(self):
        failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "webhook denied it"}
        refused = workload("ReplicaSet", "web", 1) | {"status": {"conditions": [failure]}}

        answer = forecast([*NODES, refused], scale=(("web", 2),))

        assert ("webhook denied it" in answer.not_created[0].message, answer.placed) == (True, [])

    def test_a_sidecar_that_a_webhook_added_is_added_again(self):
        containers = [container({"cpu": "1"}), container({"cpu": "1"}, "proxy")]
        running = member("db", 0, kind="StatefulSet", on="a", containers=containers)
        database = workload("StatefulSet", "db", 1, meta={"uid": "1"})

        assert counts(forecast([node("a"), database, running], scale=(("db", 3),))) == (1, 1)


class TestRollouts:
    @pytest.mark.parametrize(
        ("strategy", "expected", "stalls"),
        [({}, (0, 1), True), (rolling(maxUnavailable=1), (2, 0), False), ({"type": "Recreate"}, (2, 0), False)],
    )
    def test_old_pods_keep_new_ones_out_unless_the_strategy_stops_them(self, strategy, expected, stalls):
        old, new = (workload("Deployment", "web", 2, cpu, APART, strategy=strategy) for cpu in "12")

        answer = forecast([*NODES, old], apply=[new])

        assert (counts(answer), names(answer.stalled)) == (expected, ["web"] * stalls)

    def test_a_quota_without_room_for_the_surge_stalls_it(self):
        answer = forecast([*NODES, quota(pods=2), deployment("web", 2)], apply=[deployment("web", 2, "2")])

        assert troubles(answer) == ["not-created", "stalled"]

    @pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
    @pytest.mark.parametrize(("cpu", "env", "restarted"), [("1000m", "old", 0), ("1", "new", 2), ("2", "old", 2)])
    def test_only_a_changed_template_restarts_pods(self, kind, cpu, env, restarted):
        def version(cpu, value):
            containers = [container({"cpu": cpu}, env=[{"name": "MODE", "value": value}])]
            return workload(kind, "web", None if kind == "DaemonSet" else 2, pod_spec={"containers": containers})

        answer = forecast([*NODES, version("1", "old")], apply=[version(cpu, env)])

        assert (counts(answer), troubles(answer)) == ((restarted, 0), [])

    def test_an_ordered_stateful_set_stops_at_its_first_pending_pod(self):
        answer = forecast([*NODES, workload("StatefulSet", "db", 2, "3", ordinals={"start": 5})], scale=(("db", 5),))

        assert (names(answer.pending), answer.stalled[0].pods) == (["db-7"], 2)

    def test_a_partition_spares_the_lower_ordinals(self):
        new = workload("StatefulSet", "db", 3, "2", updateStrategy=rolling(partition=2))

        answer = forecast([*NODES, workload("StatefulSet", "db", 3)], apply=[new])

        assert (names(answer.placed), answer.stalled) == (["db-2"], [])

    @pytest.mark.parametrize(("strategy", "cpu"), [({}, "5"), (rolling(maxSurge=1, maxUnavailable=0), "4")])
    def test_a_daemon_set_stops_at_the_first_node_without_room(self, strategy, cpu):
        old, new = (workload("DaemonSet", "agent", cpu=each, updateStrategy=strategy) for each in ("1", cpu))

        answer = forecast([*NODES, old], apply=[new])

        assert (names(answer.pending), names(answer.stalled)) == (["agent-a"], ["agent"])

    @pytest.mark.parametrize("strategy", [rolling(maxUnavailable=1), rolling(maxSurge=1, maxUnavailable=0)])
    def test_a_daemon_set_replaces_a_pod_that_was_pending(self, strategy):
        old, new = (workload("DaemonSet", "logs", cpu=cpu, updateStrategy=strategy) for cpu in ("9", "1"))

        answer = forecast([*NODES, old], apply=[new])

        assert (names(answer.placed), troubles(answer)) == (["logs-a", "logs-b"], [])

    def test_a_pending_pod_takes_a_stopped_pods_place_before_its_replacement_is_made(self):
        running = member("web", 0, kind="StatefulSet", on="a", **APART), pod("rival", **APART)
        new = workload("StatefulSet", "web", 1, "2", APART)

        answer = forecast([node("a"), *running], apply=[new])

        assert (names(answer.placed), names(answer.pending)) == (["rival"], ["web-0"])

    def test_freed_quota_goes_to_a_replacement_before_a_controller_that_was_refused(self):
        old, new = (workload("StatefulSet", "db", 1, cpu) for cpu in ("1", "2"))

        answer = forecast([*NODES, quota(pods=1), old], apply=[new, deployment("web", 1)])

        assert (names(answer.placed), names(answer.not_created)) == (["db-0"], ["web"])

    def test_a_new_node_gets_its_daemon(self):
        assert names(forecast([*NODES, workload("DaemonSet", "agent")], add=(("a", 1),)).placed) == ["agent-a-new-1"]

    @pytest.mark.parametrize(("spec", "pods"), [({"suspend": True}, 0), ({"completions": 2}, 2), ({}, 3)])
    def test_a_job_runs_what_it_still_needs(self, spec, pods):
        assert counts(forecast(NODES, apply=[workload("Job", "once", 3, **spec)])) == (pods, 0)

    def test_a_cron_job_runs_once(self):
        cron_job = manifest("CronJob", "nightly", spec={"jobTemplate": {"spec": workload("Job", "x")["spec"]}})

        assert [one.workload for one in forecast(NODES, apply=[cron_job]).placed] == ["CronJob default/nightly"]

    @pytest.mark.parametrize(("api", "kind"), [("apps/v1", "ReplicaSet"), ("argoproj.io/v1alpha1", "Rollout")])
    def test_other_kinds_make_their_pods(self, api, kind):
        answer = forecast(NODES, apply=[deployment("web", 3, "3") | {"apiVersion": api, "kind": kind}])

        assert (counts(answer), answer.pending[0].workload) == ((2, 1), f"{kind} default/web")

    def test_a_kind_that_may_make_pods_is_skipped(self):
        kinds = {"Cluster": "postgresql.cnpg.io/v1", "ConfigMap": "v1", "Ingress": "networking.k8s.io/v1"}
        chart = [{"apiVersion": api, "kind": kind, "metadata": {"name": "x"}} for kind, api in kinds.items()]

        assert [one.kind for one in forecast(NODES, apply=chart).skipped] == ["Cluster"]

    def test_a_pod_that_names_a_full_node_is_rejected_there(self):
        answer = forecast(NODES, apply=[deployment("web", 2, "3", nodeName="a")])

        assert (counts(answer), "OutOfcpu" in answer.pending[0].message) == ((1, 1), True)

    def test_a_new_claim_is_bound_to_a_free_volume(self):
        app = [storage.volume("v", zone="west"), storage.claim("c"), pod("app", volumes=storage.mounts("c"))]

        assert [one.node for one in forecast(NODES, apply=app).placed] == ["b"]


class TestDrains:
    @pytest.mark.parametrize(
        ("budgets", "blocked", "words"),
        [
            ([budget("slow", "web", maxUnavailable=1)], 0, ""),
            ([budget("all", "web", minAvailable="100%")], 2, "default/all allows no eviction"),
            ([budget("any", maxUnavailable=0)], 2, "default/any allows no eviction"),
            ([budget(name, "web", minAvailable=0) for name in "xy"], 2, "default/x and default/y"),
            ([budget("other", "api", maxUnavailable=0)], 0, ""),
        ],
    )
    @pytest.mark.parametrize("web", [[deployment("web", 2, **ON_A)], [member("web", n, on="a") for n in (0, 1)]])
    def test_budgets(self, web, budgets, blocked, words):
        answer = forecast([*NODES, *web, *budgets], drain=("a",))

        assert (len(answer.blocked), len(answer.placed)) == (blocked, 2 - blocked)
        assert all(words in one.message for one in answer.blocked)

    def test_a_replacement_without_room_holds_up_the_next_eviction(self):
        web = [member("web", index, on="a") for index in (0, 1)]

        answer = forecast([node("a"), *web, budget("web", "web", maxUnavailable=1)], drain=("a",))

        assert (names(answer.pending), names(answer.blocked)) == (["web-0"], ["web-1"])

    @pytest.mark.parametrize(("policy", "blocked"), [("AlwaysAllow", []), ("IfHealthyBudget", ["web-0"])])
    def test_a_pod_that_is_not_ready(self, policy, blocked):
        unready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
        guard = budget("web", "web", minAvailable=1, unhealthyPodEvictionPolicy=policy)

        answer = forecast([*NODES, member("web", 0, on="a", status=unready), guard], drain=("a",))

        assert names(answer.blocked) == blocked

    @pytest.mark.parametrize(
        ("spec", "lost"),
        [
            ({"backoffLimit": 0}, 2),
            ({"backoffLimit": 1}, 0),
            (
                {
                    "backoffLimit": 0,
                    "podFailurePolicy": {
                        "rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]
                    },
                },
                0,
            ),
        ],
    )
    def test_an_eviction_counts_against_a_jobs_backoff_limit(self, spec, lost):
        answer = forecast([*NODES, workload("Job", "train", 2, **spec)], drain=("a",))

        assert (len(answer.lost), len(answer.placed)) == (lost, 0 if lost else 1)

    def test_a_job_pauses_after_an_eviction_and_others_take_the_room_meanwhile(self):
        job, database = workload("Job", "batch", 1, "2", ON_A), workload("StatefulSet", "db", 1, "2", ON_A)

        answer = forecast([*NODES, pod("filler", on="b", requests={"cpu": "2"}), job, database], drain=("a",))

        assert [(one.name, one.running, one.pending) for one in answer.workloads] == [("batch", 0, 1), ("db", 1, 0)]

    def test_notes_name_lost_data_and_a_pod_that_comes_back(self):
        cache = member("cache", 0, on="a", volumes=[{"name": "tmp", "emptyDir": {}}])

        data, back = forecast([*NODES, cache, deployment("pinned", 1, nodeName="a")], drain=("a",)).notes

        assert ("default/cache-0 (tmp)" in data, "default/pinned-" in back) == (True, True)

    @pytest.mark.parametrize(("budgets", "missing"), [([], ["poddisruptionbudgets"]), ([budget("x", "x")], [])])
    def test_a_dump_without_budgets_supports_no_verdict(self, budgets, missing):
        answer = forecast([*NODES, member("web", 0, on="a"), *budgets], drain=("a",))

        assert [gap.kind for gap in answer.incomplete] == missing
        assert (answer.verdict == "The change goes through.") == (not missing)


class TestOutages:
    def test_a_pod_that_tolerates_everything_is_never_replaced(self):
        pods = member("keeper", 0, on="a", tolerations=[{"operator": "Exists"}]), member("web", 0, on="a")

        answer = forecast([*NODES, *pods], lose=("east",))

        assert (names(answer.blocked), names(answer.placed)) == (["keeper-0"], ["web-0"])

    @pytest.mark.parametrize(
        "database", [workload("StatefulSet", "db", 1, pod_spec=ON_A), member("db", 0, kind="StatefulSet", on="a")]
    )
    def test_a_stateful_sets_pod_stays_terminating(self, database):
        answer = forecast([*NODES, database], lose=("east",))

        assert (names(answer.blocked), counts(answer), troubles(answer)) == (["db-0"], (0, 0), ["blocked"])

    def test_a_quota_lets_go_of_pods_that_never_finish_terminating(self):
        answer = forecast([*NODES, quota(pods=1), deployment("web", 1, **ON_A)], lose=("east",))

        assert (counts(answer), troubles(answer)) == ((1, 0), [])

    def test_a_preempted_static_pod_keeps_its_room(self):
        static = pod("etcd-a", on="a", requests={"cpu": "4"}, meta=owned_by("Node", "a"))

        answer = forecast([node("a"), node("b", taints=[taint("x")]), static], apply=[pod("urgent", priority=10)])

        assert (names(answer.preempted), names(answer.pending), answer.placed) == (["etcd-a"], ["urgent"], [])


@pytest.mark.parametrize("seed", range(8))
def test_a_forecast_is_repeatable_and_leaves_its_input_alone(seed):
    manifests = RandomCluster(seed).manifests(placed=10, pending=5)
    cluster = dump_of([*manifests, deployment("rolling", 3, "100m"), budget("one", "rolling", maxUnavailable=1)])
    nodes = [one["metadata"]["name"] for one in manifests if one["kind"] == "Node"]
    scenario, untouched = Scenario(drain=(Random(seed).choice(nodes),)), copy.deepcopy(cluster.objects)

    first, second = (
        simulate(cluster, DEFAULT, scenario, NOW, dump_of([deployment("rolling", 4, "200m")])) for _ in "12"
    )

    assert (first, cluster.objects) == (second, untouched)
