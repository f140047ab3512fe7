import pytest

from scheduler_core.errors import BadInput
from scheduler_core.policy.loading import PRESETS, PolicyError, load_policy, parse_policy
from tests.builders import enabling, policy
from tests.judging import configured


def entries(*names, **weighted):
    return [{"name": name} for name in names] + [{"name": name, "weight": weight} for name, weight in weighted.items()]


def profile_with(**points):
    return parse_policy(policy({"plugins": points})).profiles["berth"]


def weights(profile):
    return {plugin.name: weight for plugin, weight in profile.scorers}


STOCK_WEIGHTS = {
    "VolumeBinding": 1,
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodeResourcesFit": 1,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "DynamicResources": 2,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
}


@pytest.mark.parametrize(
    ("points", "changes"),
    [
        ({}, {}),
        ({"multiPoint": {"enabled": entries(NodeAffinity=9)}}, {"NodeAffinity": 9}),
        ({"multiPoint": {"enabled": entries("TaintToleration")}}, {"TaintToleration": 1}),
        (
            {"multiPoint": {"enabled": entries(NodeAffinity=9)}, "score": {"enabled": entries(NodeAffinity=4)}},
            {"NodeAffinity": 4},
        ),
        ({"multiPoint": {"disabled": entries("ImageLocality", "SelectorSpread")}}, {"ImageLocality": None}),
        ({"score": {"disabled": entries("NodeAffinity")}}, {"NodeAffinity": None}),
        ({"score": {"enabled": entries(ServiceSpreading=5)}}, {"ServiceSpreading": 5}),
    ],
)
def test_a_profile_starts_from_the_stock_weights(points, changes):
    assert weights(profile_with(**points)) == {name: w for name, w in (STOCK_WEIGHTS | changes).items() if w}


def test_a_star_disables_all_at_one_point_and_leaves_the_others():
    profile = profile_with(score={"disabled": entries("*"), "enabled": entries("ImageLocality")})
    assert weights(profile) == {"ImageLocality": 1}
    assert "NodeAffinity" in profile.enabled["filter"]


def test_a_plugin_that_a_point_names_again_goes_first_there():
    profile = profile_with(filter={"enabled": entries("NodeLabel", "NodeResourcesFit")})
    names = [plugin.name for plugin in profile.filters]
    assert (names[:2], names[-1]) == (["NodeResourcesFit", "NodeUnschedulable"], "NodeLabel")


def test_what_differs_from_kube_scheduler_by_default():
    parsed = parse_policy(policy())
    assert (parsed.client.qps, parsed.client.burst) == (500, 1000)
    assert (parsed.election.resource_namespace, parsed.election.resource_name) == ("kube-system", "berth")


def test_a_file_that_kube_scheduler_wrote_out_is_accepted():
    args = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "VolumeBindingArgs", "bindTimeoutSeconds": 9}
    document = policy(
        configured(VolumeBinding=args, DynamicResources={"filterTimeout": "10s"})
        | {"plugins": {"bind": {}, "score": None}},
        parallelism=16,
        percentageOfNodesToScore=0,
        enableProfiling=True,
        extenders=[],
        clientConnection={"kubeconfig": "", "contentType": "application/vnd.kubernetes.protobuf", "qps": 50},
        leaderElection={
            "leaseDuration": "1m30s",
            "renewDeadline": "10s",
            "retryPeriod": "500ms",
            "resourceLock": "leases",
        },
    )
    parsed = parse_policy(document)
    assert (parsed.election.lease_seconds, parsed.election.retry_seconds, parsed.client.qps) == (90, 0.5, 50)
    assert parsed.profiles["berth"].plugins["VolumeBinding"].args.bind_timeout_seconds == 9


ARGS, PLUGINS = "profiles[0].pluginConfig[0].args", "profiles[0].plugins"


@pytest.mark.parametrize(
    ("document", "path", "problem"),
    [
        (policy() | {"kind": "Policy"}, "kind", "not 'Policy'"),
        (policy() | {"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}, "apiVersion", "must be"),
        (policy(clientConnection={"qps": "5"}), "clientConnection.qps", 'a number, got "5"; remove the quotes'),
        (policy(profile=[]), "profile", "did you mean profiles?"),
        (policy(extenders=[{"urlPrefix": "x"}]), "extenders[0]", "urlPrefix must be a URL"),
        (policy(podInitialBackoffSeconds=20), "podMaxBackoffSeconds", "at least"),
        (policy(leaderElection={"leaseDuration": "15"}), "leaderElection", "not a duration"),
        (policy(leaderElection={"leaseDuration": "5s"}), "leaderElection", "longer than renewDeadline"),
        (policy({}, {}), "profiles[1].schedulerName", "two profiles"),
        (policy({"schedulerName": "My Scheduler"}), "profiles[0].schedulerName", "not a valid name"),
        (policy(enabling(NodeHelth={})), f"{PLUGINS}.multiPoint.enabled[0].name", "did you mean NodeHealth?"),
        (
            policy({"plugins": {"score": {"enabled": entries("NodePorts")}}}),
            f"{PLUGINS}.score.enabled[0].name",
            "not a score",
        ),
        (policy({"plugins": {"multiPoint": {"disabled": entries("*")}}}), PLUGINS, "enable PrioritySort"),
        (policy(enabling(ServiceAntiAffinity={})), "profiles[0].pluginConfig", "needs the argument label"),
        (policy(enabling(ServiceAntiAffinity={"label": "a b"})), f"{ARGS}.label", "not a valid"),
        (policy(enabling(StatusRateLimit={"minPodNum": -1})), f"{ARGS}.minPodNum", ">= 0"),
        (policy(enabling(NodeLabel={"presentLabels": ["a"], "absentLabels": ["a"]})), ARGS, "both"),
        (
            policy(configured(NodeAffinity={"addedAffinity": {"required": {}}})),
            f"{ARGS}.addedAffinity.required",
            "unknown",
        ),
        (
            policy(configured(NodeResourcesFit={"scoringStrategy": {"type": "Best"}})),
            f"{ARGS}.scoringStrategy.type",
            "Best",
        ),
    ],
)
def test_an_error_names_the_field_at_fault(document, path, problem):
    with pytest.raises(PolicyError) as caught:
        parse_policy(document)
    assert caught.value.path == path
    assert problem in caught.value.problem


@pytest.mark.parametrize(
    "document",
    [
        policy({"schedulerName": "default-scheduler"}),
        policy({"schedulerName": None}),
        policy() | {"profiles": []},
        policy(leaderElection={"resourceName": "kube-scheduler"}),
    ],
)
def test_a_copied_file_does_not_fight_the_clusters_own_scheduler(document):
    parse_policy(document).check_safe_to_bind(replace_default_scheduler=True)
    with pytest.raises(PolicyError, match="--replace-default-scheduler"):
        parse_policy(document).check_safe_to_bind(replace_default_scheduler=False)


def test_the_presets():
    stock = set(load_policy("stock").profiles["berth"].plugins)
    default = {"GangScheduling", "NodeHealth", "ServiceSpreading", "ServiceAntiAffinity", "StatusRateLimit"}
    assert {name: set(load_policy(name).profiles["berth"].plugins) - stock for name in PRESETS} == {
        "stock": set(),
        "default": default,
        "regional": default | {"ServiceAffinity", "NodeLabel"},
        "pack": {"GangScheduling", "NodeHealth", "StatusRateLimit"},
    }


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "or a preset"),
        ("", "empty"),
        ("- a", "should hold"),
        ("a: 1\n---\nb: 2", "2 documents"),
        ("#" * 2**21, "1 MiB"),
    ],
    ids=["missing", "empty", "a list", "two documents", "too large"],
)
def test_a_file_that_is_no_policy_is_named(tmp_path, content, problem):
    file = tmp_path / "mine.yaml"
    if content is not None:
        file.write_text(content)
    with pytest.raises(BadInput, match=rf"mine\.yaml: .*{problem}"):
        load_policy(str(file))


@pytest.mark.parametrize(
    ("name", "ending"),
    [("NodeResourcesLeastAllocated", "there is no such plugin."), ("ImageLocalty", "Did you mean ImageLocality?")],
)
def test_disabling_an_unknown_plugin_changes_nothing_and_is_warned_of(name, ending):
    disabled = {"disabled": entries(name)}
    profile = {"plugins": {"score": disabled, "preScore": disabled}, "pluginConfig": [{"name": name, "args": {"a": 1}}]}

    parsed = parse_policy(policy(profile))

    assert weights(parsed.profiles["berth"]) == STOCK_WEIGHTS
    [warning] = parsed.warnings
    assert f"disables '{name}'" in warning
    assert warning.endswith(ending)


def test_a_whole_number_may_have_a_point():
    assert parse_policy(policy(clientConnection={"burst": 20.0})).client.burst == 20
