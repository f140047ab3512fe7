"""Each kind of fix command, run as printed against a real API server, its controllers and kube-scheduler.

Most tests run twice: Berth sees the whole cluster, or only its nodes and pods.
"""

import json
import stat

import pytest

from scheduler_core.advice.adviser import Adviser
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.objects.affinity import PREFERRED, REQUIRED
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import ZONE
from tests.advising import DEFAULT, taint
from tests.builders import GPU, container, decode, manifest, node, pod, pod_term, spread
from tests.commands import run_berth
from tests.device_builders import DRIVER, OWN, claim_template, device_class, gpus, resource_claim, resource_slice, wish
from tests.support.api_client import collection_of
from tests.support.full_cluster import NEVER_READY
from tests.support.processes import wait_for

SECRET = [{"name": "TOKEN", "value": "it's $HOME `kept` %s \\n"}]
TOO_BIG = [container({"cpu": "5"}, env=SECRET, command=["serve"])]
SEEN = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "LimitRange", "ResourceQuota"]
SEEN += ["DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"]
either_view = pytest.mark.parametrize("sees_all", [True, False], ids=["whole cluster", "pods only"])


class Operator:
    """Asks Berth about the pending pod, and pastes a command into a shell."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder

    def create(self, *manifests):
        return [self.cluster.create(each) for each in manifests][-1]

    def pods(self):
        return [each for each in self.cluster.pods() if "deletionTimestamp" not in each["metadata"]]

    def stuck_pod(self):
        def refused():
            conditions = ((each, each["status"].get("conditions", [{}])[0]) for each in self.pods())
            return next((each for each, first in conditions if first.get("reason") == "Unschedulable"), None)

        return wait_for(refused)

    def fixes(self, sees_all=True):
        stuck, objects = self.stuck_pod(), []
        for kind in KINDS:
            if kind.__name__ in ("Node", "Pod", "PersistentVolume", "PersistentVolumeClaim", *SEEN * sees_all):
                head = {"apiVersion": kind.api_version, "kind": kind.__name__}
                listed = self.cluster.request("GET", collection_of(head | {"metadata": {}}))
                objects += [decode(head | item) for item in listed["items"]]
        cluster = Cluster.of(objects)
        return Adviser(cluster, DEFAULT).advise(cluster.pods[stuck["metadata"]["uid"]]).fixes

    def fix(self, sees_all=True):
        return next(fix for fix in self.fixes(sees_all) if fix.command)

    def run(self, fix):
        done = self.cluster.sh(fix.command, folder=self.folder)
        assert done.returncode == 0, f"{fix.command}\n{done.stderr}"

    def is_stopped(self, fix, words):
        """The command must fail with these words, leave the shell as it was, and write nothing to the cluster."""
        self.cluster.wait_until_quiet(0.3)
        before = self._identities()
        done = self.cluster.sh(f'mask=$(umask); {fix.command}\necho "exit $? $mask $(umask)"', folder=self.folder)
        status, mask_before, mask_after = done.stdout.split()[-3:]
        assert (status, mask_after) == ("1", mask_before), fix.command
        assert words in done.stderr
        assert self._identities() == before

    def wait_until_running(self, count, cpu=None):
        def done():
            pods = self.pods()
            requests = {each["spec"]["containers"][0]["resources"].get("requests", {}).get("cpu") for each in pods}
            running = [each["status"]["phase"] for each in pods] == ["Running"] * count
            return running and (cpu is None or requests == {cpu}) and pods

        return wait_for(done, 40)

    def _identities(self):
        paths = ["/api/v1/pods", "/apis/batch/v1/jobs", "/apis/apps/v1/statefulsets", "/apis/apps/v1/deployments"]
        found = [item for path in [*paths, "/api/v1/nodes"] for item in self.cluster.request("GET", path)["items"]]
        return [(each["metadata"]["uid"], each["metadata"].get("deletionTimestamp"), each["spec"]) for each in found]


@pytest.fixture
def operator(full_cluster, tmp_path):
    return Operator(full_cluster, tmp_path)


def bare_pod(name="p", **spec):
    return pod(name, {"app": name}, **{"schedulerName": "default-scheduler", "containers": TOO_BIG} | spec)


def workload(kind, pod_spec=None, **spec):
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": TOO_BIG} | (pod_spec or {})}
    if kind in ("Job", "CronJob"):
        template["spec"]["restartPolicy"] = "Never"
    else:
        spec["selector"] = labels if kind == "ReplicationController" else {"matchLabels": labels}
    spec["template"] = template
    return manifest(
        kind, "web", spec={"schedule": "0 0 1 1 *", "jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    )


def limit_range(**rule):
    return manifest("LimitRange", "rules", spec={"limits": [{"type": "Container"} | rule]})


def full_quota(operator, **hard):
    operator.stuck_pod()
    quota = operator.create(manifest("ResourceQuota", "team", spec={"hard": hard}))
    wait_for(lambda: operator.cluster.get(quota)["status"].get("used", {}).get("pods") == "1")


def template_of(operator, created):
    return operator.cluster.get(created)["spec"]["template"]["spec"]


@either_view
def test_a_deployment_is_changed_in_every_way_at_once_and_in_no_other(operator, sees_all, monkeypatch):
    monkeypatch.setattr("scheduler_core.advice.adviser.MOST_FIXES", 50)  # A change of port ranks last.
    dns = [{"containerPort": 53, "hostPort": 53, "protocol": each, "name": each.lower()} for each in ("TCP", "UDP")]
    own = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    spec = {
        "containers": [container({"cpu": "100m"}, "side"), container({"cpu": "9", GPU: "4"}, env=SECRET, ports=dns)],
        "nodeSelector": {"example.com/pool": "genral"},
        "tolerations": [own],
        "affinity": {"podAffinity": {REQUIRED: [pod_term({"tier": "absent"}, matchLabelKeys=["app"])]}},
        "topologySpreadConstraints": [spread({"app": "web"}, "rack"), spread({"app": "web"}, ZONE, hard=False)],
    }
    web = operator.create(
        node("a", {"example.com/pool": "general"}, allocatable={GPU: "2"}, taints=[taint("spot")]),
        pod("x", containers=[container(ports=dns[1:])], on="a"),
        workload("Deployment", spec),
    )
    wanted = web["spec"]["template"]["spec"]

    operator.run(next(fix for fix in operator.fixes(sees_all) if fix.nodes == ["a"]))

    main = wanted["containers"][1]
    main["resources"] = {"requests": {"cpu": "3900m", GPU: "2"}, "limits": {GPU: "2"}}
    main["ports"][1]["hostPort"] = 54
    wanted["nodeSelector"] = {"example.com/pool": "general"}
    wanted["tolerations"].append({"key": "spot", "operator": "Equal", "effect": "NoSchedule"})
    [term] = wanted["affinity"]["podAffinity"].pop(REQUIRED)
    wanted["affinity"]["podAffinity"][PREFERRED] = [{"weight": 100, "podAffinityTerm": term}]
    wanted["topologySpreadConstraints"][0]["whenUnsatisfiable"] = "ScheduleAnyway"
    assert template_of(operator, web) == wanted
    operator.wait_until_running(2)


@pytest.mark.parametrize(
    ("kind", "spec", "sees_all"),
    [
        ("ReplicaSet", {"replicas": 2}, False),
        ("ReplicationController", {"replicas": 2}, False),
        ("DaemonSet", {}, True),
        ("DaemonSet", {"updateStrategy": {"type": "OnDelete"}}, False),
        ("StatefulSet", {"replicas": 2}, True),
        ("StatefulSet", {"replicas": 2, "updateStrategy": {"type": "RollingUpdate"}}, False),
        ("StatefulSet", {"replicas": 2, "updateStrategy": {"type": "OnDelete"}}, False),
        ("StatefulSet", {"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 2}}}, True),
        ("StatefulSet", {"replicas": 2, "podManagementPolicy": "Parallel"}, False),
    ],
)
def test_every_stuck_pod_of_a_workload_is_remade(operator, kind, spec, sees_all):
    operator.create(node("a"), node("b"), workload(kind, **spec))

    operator.run(operator.fix(sees_all))

    assert all(each["spec"]["containers"][0]["env"] == SECRET for each in operator.wait_until_running(2, cpu="4"))


@either_view
def test_a_stateful_set_restarts_the_replicas_that_the_fix_names_and_keeps_their_claims(operator, sees_all):
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    for name in ("v0", "v1"):
        source = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
        claim = {"claimRef": {"namespace": "default", "name": f"data-web-{name[1]}"}}
        operator.create(manifest("PersistentVolume", name, spec=storage | source | claim))
    claims = [{"metadata": {"name": "data"}, "spec": storage | {"resources": {"requests": {"storage": "1Gi"}}}}]
    mounting = [container({"cpu": "3"}, volumeMounts=[{"name": "data", "mountPath": "/data"}])]
    operator.create(
        node("a"), workload("StatefulSet", {"containers": mounting}, replicas=2, volumeClaimTemplates=claims)
    )
    wait_for(lambda: any("Insufficient cpu" in str(each["status"]) for each in operator.pods()))
    fix = operator.fix(sees_all)

    operator.run(fix)

    assert "restart, perhaps on other nodes: web-0." in fix.gives_up
    operator.wait_until_running(2, cpu="1")


def test_a_stateful_sets_pod_stays_if_it_would_not_be_remade(operator):
    operator.create(node("a"), workload("StatefulSet", {"containers": [container({"cpu": "3"})]}, replicas=2))
    operator.stuck_pod()
    first = pod("web-0")
    operator.cluster.patch(first, {"metadata": {"labels": {NEVER_READY: ""}}})
    operator.cluster.patch(first, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, "status")

    operator.is_stopped(operator.fix(sees_all=False), "would not remake a pod")

    lower = next(fix for fix in operator.fixes() if fix.summary.startswith("Lower"))
    assert (lower.command, "before web-0 is ready" in lower.gives_up) == ("", True)


def test_an_unseen_partition_stops_the_command(operator):
    operator.create(node("a"), workload("StatefulSet", updateStrategy={"rollingUpdate": {"partition": 1}}))

    operator.is_stopped(operator.fix(sees_all=False), "The partition of StatefulSet web")


@pytest.mark.parametrize("kind", ["Pod", "StatefulSet", "Job", "Deployment"])
def test_nothing_changes_where_an_unseen_limit_range_would_refuse_the_new_pod(operator, kind):
    cordoned = node("a", unschedulable=True)
    operator.create(cordoned, limit_range(min={"cpu": "4500m"}), bare_pod() if kind == "Pod" else workload(kind))

    operator.is_stopped(operator.fix(sees_all=False), "minimum cpu usage per Container is 4500m")


def test_a_limit_follows_the_request_where_a_ratio_demands_it(operator):
    defaults = limit_range(default={"cpu": "10"}, defaultRequest={"cpu": "5"}, maxLimitRequestRatio={"cpu": "2"})
    web = operator.create(node("a"), defaults, workload("Deployment", {"containers": [container()]}))
    fix = operator.fix()

    operator.run(fix)

    assert template_of(operator, web)["containers"][0]["resources"] == {
        "requests": {"cpu": "4"},
        "limits": {"cpu": "8"},
    }
    assert "limit of main drops to 8" in fix.gives_up
    operator.wait_until_running(1, cpu="4")


def test_a_full_quota_does_not_stop_a_pod_that_takes_the_place_of_another(operator):
    operator.create(node("a"), workload("StatefulSet"))
    full_quota(operator, pods="1")

    operator.run(operator.fix())

    operator.wait_until_running(1, cpu="4")


@pytest.mark.parametrize("kind", ["Pod", "StatefulSet"])
def test_no_pod_is_deleted_under_a_quota_that_is_exceeded(operator, kind):
    operator.create(node("a"), bare_pod() if kind == "Pod" else workload(kind))
    full_quota(operator, pods="0")

    assert not any(fix.command for fix in operator.fixes())
    operator.is_stopped(operator.fix(sees_all=False), "exceeded quota")


def test_a_bare_pod_is_saved_and_remade_with_all_that_it_had_and_owned(operator):
    apart = {"podAntiAffinity": {REQUIRED: [pod_term({"tier": "absent"}, matchLabelKeys=["app"])]}}
    spreading = [spread({"tier": "any"}, ZONE, hard=False) | {"matchLabelKeys": ["app"]}]
    old = operator.create(
        node("a", taints=[taint("team", "ml")], unschedulable=True),
        bare_pod(nodeSelector={"disk": "ssd"}, affinity=apart, topologySpreadConstraints=spreading),
    )
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": old["metadata"]["uid"]}
    metadata = {"name": "settings", "ownerReferences": [owner]}
    owned = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    operator.create(owned)

    operator.run(next(fix for fix in operator.fixes() if "taint node" in fix.command and "label node" in fix.command))

    [new] = operator.wait_until_running(1)
    [saved] = operator.folder.iterdir()
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert json.loads(saved.read_text())["spec"]["containers"] == old["spec"]["containers"]
    old["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "4"
    assert new["spec"] == old["spec"] | {"nodeName": "a"}
    assert "ownerReferences" not in operator.cluster.get(owned)["metadata"]


def test_a_bare_pod_gets_a_toleration_in_place(operator):
    old = operator.create(node("a", taints=[taint("spot")]), bare_pod(containers=[container()]))

    operator.run(operator.fix())

    assert operator.wait_until_running(1)[0]["metadata"]["uid"] == old["metadata"]["uid"]


def test_a_pod_with_a_finalizer_is_not_deleted(operator):
    operator.create(node("a"), bare_pod(meta={"finalizers": ["example.com/keep"]}))

    operator.is_stopped(operator.fix(), "finalizer")


def test_another_pod_that_took_the_name_is_left_alone(operator):
    operator.create(node("a"), bare_pod())
    fix = operator.fix()
    operator.cluster.delete(bare_pod())
    operator.create(bare_pod())

    operator.is_stopped(fix, "Pod p no longer waits")


def test_the_old_pod_is_put_back_if_the_new_one_is_refused_after_all(operator):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    check = "request.dryRun || object.spec.containers[0].resources.requests.cpu != '4'"
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "fickle"}}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": check}]}
    old = operator.create(
        head | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        head
        | {"kind": "ValidatingAdmissionPolicyBinding", "spec": {"policyName": "fickle", "validationActions": ["Deny"]}},
        node("a"),
        bare_pod(affinity={"podAntiAffinity": {REQUIRED: [pod_term({"tier": "x"}, matchLabelKeys=["app"])]}}),
    )
    probe = 'kubectl run probe --image=a --overrides=\'{"spec":{"containers":[%s]}}\' && kubectl delete pod probe'
    wait_for(lambda: "fickle" in operator.cluster.sh(probe % json.dumps(container({"cpu": "4"}))).stderr)

    done = operator.cluster.sh(operator.fix().command, folder=operator.folder)

    for kind in ("ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"):
        operator.cluster.delete(head | {"kind": kind})
    wait_for(lambda: operator.cluster.sh(probe % json.dumps(container({"cpu": "4"}))).returncode == 0)
    assert (done.returncode, "The old one is in berth-pod-default-p-" in done.stderr) == (1, True)
    assert [each["spec"] for each in operator.pods()] == [old["spec"]]


@pytest.mark.parametrize(
    ("spec", "sees_all"),
    [
        ({"completionMode": "Indexed", "completions": 1}, False),
        ({"manualSelector": True, "selector": {"matchLabels": {"app": "web"}}}, True),
    ],
)
def test_a_job_is_remade(operator, spec, sees_all):
    old = operator.create(node("a"), workload("Job", **spec))

    operator.run(operator.fix(sees_all))

    [running] = operator.wait_until_running(1, cpu="4")
    new = operator.cluster.get(old)
    assert running["metadata"]["ownerReferences"][0]["uid"] == new["metadata"]["uid"] != old["metadata"]["uid"]
    assert running["spec"]["containers"][0]["env"][:1] == SECRET
    assert {key: new["spec"][key] for key in spec} == spec


def test_a_cron_job_is_changed_along_with_its_stuck_job(operator):
    spec = {"containers": [container()], "nodeSelector": {"pool": "genral"}}
    cron_job = operator.create(node("a", {"pool": "general"}), workload("CronJob", spec))
    assert operator.cluster.sh("kubectl create job web-1 --from=cronjob/web").returncode == 0

    operator.run(operator.fix())

    operator.wait_until_running(1)
    template = operator.cluster.get(cron_job)["spec"]["jobTemplate"]["spec"]["template"]
    assert template["spec"]["nodeSelector"] == {"pool": "general"}
    assert operator.cluster.get(manifest("Job", "web-1"))["metadata"]["ownerReferences"][0]["name"] == "web"


def test_what_admission_added_to_the_pod_stays_out_of_the_template(operator):
    """The pod is made by hand, as a webhook would leave it: with a sidecar and a toleration ahead of its own."""
    web = operator.create(
        node("a", taints=[taint("spot")]),
        workload("ReplicaSet", {"containers": [container({"cpu": "3"})]}, replicas=0),
    )
    injected = {
        "containers": [container({"cpu": "3"}, "mesh"), container({"cpu": "3"})],
        "tolerations": [taint("mesh")],
    }
    operator.create(bare_pod("web", meta={"labels": {"app": "none"}}, **injected))
    operator.cluster.patch(web, {"spec": {"replicas": 1, "template": {"spec": {"schedulerName": "none"}}}})
    wait_for(lambda: len(operator.pods()) == 2)
    operator.cluster.patch(pod("web"), {"metadata": {"labels": {"app": "web"}}})
    wait_for(lambda: [each["metadata"]["name"] for each in operator.pods()] == ["web"])

    operator.is_stopped(operator.fix(sees_all=False), "with the ReplicaSet in its input")
    operator.run(operator.fix())

    template = template_of(operator, web)
    assert [(each["name"], each["resources"]["requests"]) for each in template["containers"]] == [
        ("main", {"cpu": "1"})
    ]
    assert [each["key"] for each in template["tolerations"]] == ["spot"]


def test_the_json_patch_keeps_env_and_command_or_is_refused(operator):
    web = operator.create(node("a"), workload("Deployment"))
    patch = {"spec": {"template": operator.fix().changes[0].patch}}
    command = 'kubectl patch deployment web --patch="$PATCH" --type='

    as_json_merge = operator.cluster.sh(command + "merge", env={"PATCH": json.dumps(patch)})
    operator.cluster.sh(command + "strategic", env={"PATCH": json.dumps(patch)})

    assert "image: Required value" in as_json_merge.stderr
    [main] = template_of(operator, web)["containers"]
    assert (main["env"], main["command"], main["resources"]["requests"]) == (SECRET, ["serve"], {"cpu": "4"})


@pytest.mark.parametrize("question", [["explain"], ["simulate", "--backlog"]])
def test_a_command_goes_to_the_context_that_was_current_when_berth_was_asked(operator, question):
    operator.create(node("a", unschedulable=True), bare_pod(containers=[container()]))
    kubeconfig = operator.cluster.write_kubeconfig(operator.folder / "my config")
    answer = json.loads(run_berth(*question, f"--kubeconfig={kubeconfig}", "--output=json").stdout)
    fix = answer["pods"][0]["fixes"][0] if "pods" in answer else answer["changes"][0]["fix"]
    kubeconfig.write_text(json.dumps(json.loads(kubeconfig.read_text()) | {"current-context": "missing"}))

    done = operator.cluster.sh(fix["command"], env={"KUBECONFIG": str(kubeconfig.with_name("unused"))})

    assert (done.returncode, f"'--kubeconfig={kubeconfig}' --context=test" in fix["command"]) == (0, True)
    operator.wait_until_running(1)


def test_a_command_that_names_no_cluster_leaves_a_namesake_of_the_node_alone(operator):
    operator.create(cordoned := node("a", unschedulable=True), bare_pod(containers=[container()]))
    outdated = operator.fix()
    operator.cluster.delete(cordoned)
    operator.create(cordoned)
    operator.is_stopped(outdated, "not the one that Berth saw")
    operator.run(operator.fix())
    operator.wait_until_running(1)


def test_the_pages_name_the_cluster_too(operator, start_berth):
    operator.create(node("a", unschedulable=True), bare_pod(containers=[container()]))
    berth = start_berth(f"--kubeconfig={operator.cluster.kubeconfig}", "--observe")
    cookie, command = berth.log_in(), f"kubectl uncordon a --kubeconfig={operator.cluster.kubeconfig} --context=test"

    for path in ("/pods/default/p/", "/what-if/"):
        wait_for(lambda path=path: command in berth.request(path, headers={"Cookie": cookie}).data.decode(), every=0.3)


def claiming_spec(**use):
    return {"containers": [container({"cpu": "100m"})], "resourceClaims": [{"name": "gpu", **use}]}


@pytest.mark.parametrize("kind", ["Deployment", "Job", "Pod"])
def test_a_corrected_copy_of_a_claim_or_template_keeps_the_drivers_configuration(operator, kind):
    config = [{"opaque": {"driver": DRIVER, "parameters": {"token": "it's $HOME %s"}}}]
    wishes = [wish("false"), wish(f'{OWN}.model == "H100"', count=3)]
    operator.create(node("a"), device_class(), resource_slice("a", gpus(2, model="h100")))
    if kind == "Pod":
        operator.create(resource_claim("c", wishes, config=config), bare_pod(**claiming_spec(resourceClaimName="c")))
    else:
        stuck = workload(kind, claiming_spec(resourceClaimTemplateName="t"))
        operator.create(claim_template("t", wishes, config=config), stuck)
    wait_for(lambda: "cannot allocate" in str(operator.stuck_pod()["status"]))
    fix = next(
        fix for fix in operator.fixes() if "H100 to h100 and lower the count of devices from 3 to 2" in fix.summary
    )
    assert "$HOME" not in repr(fix)

    operator.run(fix)
    operator.wait_until_running(1)
    claims = operator.cluster.request("GET", "/apis/resource.k8s.io/v1/resourceclaims")["items"]
    [allocated] = [each["status"]["allocation"]["devices"] for each in claims if each["status"]]
    assert (len(allocated["results"]), allocated["config"][0]["opaque"]) == (2, config[0]["opaque"])


def test_a_move_frees_devices(operator):
    operator.create(device_class(), claim_template("one"), resource_claim("two", wish(count=2)))
    operator.create(*(each for name in "ab" for each in (node(name), resource_slice(name, gpus(2)))))
    preference = {PREFERRED: [{"weight": 100, "podAffinityTerm": pod_term({"app": "web"})}]}
    apart = claiming_spec(resourceClaimTemplateName="one") | {"affinity": {"podAntiAffinity": preference}}
    operator.create(workload("Deployment", apart, replicas=2))
    operator.wait_until_running(2)
    operator.create(bare_pod(**claiming_spec(resourceClaimName="two")))
    fix = operator.fix()
    assert fix.summary.startswith("Move default/web-")
    operator.run(fix)
    operator.wait_until_running(3)
