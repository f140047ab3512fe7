import copy
from typing import Annotated

import msgspec
import pytest
from django.http import QueryDict

from dashboard.admin.policy.form import PolicyForm
from scheduler_core.framework.arguments import Settings
from scheduler_core.framework.hooks import Score
from scheduler_core.models import PolicyRevision, Worker
from scheduler_core.objects.affinity import PREFERRED
from scheduler_core.plugins.registry import PLUGINS
from scheduler_core.policy.loading import PRESETS, parse_policy, read_policy
from tests.builders import enabling, policy
from tests.dashboard.admin.pages import REVISIONS, edit, errors, open_form, saved, submit
from tests.dashboard.admin.policies import random_policy

FIT = "p0-NodeResourcesFit-args-scoringStrategy"


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_passes_through_the_form_unchanged(admin, active, preset):
    revision = saved(submit(admin, admin.get(f"{REVISIONS}add/?preset={preset}")))
    assert (revision.document, revision.author, revision.parent) == (read_policy(preset), "lead", active)


@pytest.mark.parametrize("seed", range(5))
def test_an_edit_loses_nothing_else_that_a_file_held(admin, seed):
    document = random_policy(seed)
    expected = copy.deepcopy(document)
    for entry in expected["profiles"][0]["pluginConfig"]:
        if entry["name"] == "ServiceAntiAffinity":
            entry["args"]["matchLabelKeys"] = ["a", "b"]
    result = edit(admin, document, {"p0-ServiceAntiAffinity-args-matchLabelKeys": " a,b, "})
    assert repr(result) == repr(expected)  # Also the order of keys, and 20.0 against 20.


def test_each_kind_of_field_reaches_the_policy(admin):
    changes = {
        "p0-ImageLocality-score": False,
        "p0-TaintToleration-score": False,
        "p0-NodeAffinity-weight": 5,
        "p0-NodeAffinity-args-addedAffinity": PREFERRED + ": [{weight: 4, preference: {}}]",
        "p0-NodeLabel-filter": True,
        "p0-NodeLabel-args-presentLabels": "rack example.com/row",
        "p0-NodeHealth-args-forgetAfterSec": 0,
        "p0-StatusRateLimit-args-enable": "False",
        "p0-DefaultPreemption-on": False,
        f"{FIT}-type": "MostAllocated",
        f"{FIT}-resources-name": ["", "cpu"],
        f"{FIT}-resources-weight": ["", "3"],
        "all-clientConnection-qps": "2.5",
    }
    result = parse_policy(edit(admin, read_policy("default"), changes))
    profile = result.profiles["berth"]
    scores, args = profile.enabled["score"], {name: plugin.args for name, plugin in profile.plugins.items()}
    assert not {"ImageLocality", "TaintToleration", "NodeLabel"} & scores.keys()
    assert {"TaintToleration", "NodeLabel"} <= profile.enabled["filter"].keys()
    assert "DefaultPreemption" not in profile.plugins
    assert (scores["NodeAffinity"], args["NodeAffinity"].added_affinity.preferred[0].weight) == (5, 4)
    assert args["NodeLabel"].present_labels == ("rack", "example.com/row")
    assert (args["NodeHealth"].forget_after_sec, args["StatusRateLimit"].enable) == (0, False)
    strategy = args["NodeResourcesFit"].scoring_strategy
    assert (strategy.type, [(one.name, one.weight) for one in strategy.resources]) == ("MostAllocated", [("cpu", 3)])
    assert result.client.qps == 2.5


def test_emptying_a_field_brings_the_default_back(admin):
    document = policy(enabling(NodeHealth={"forgetAfterSec": 5}), clientConnection={"qps": 9})
    result = edit(admin, document, {"p0-NodeHealth-args-forgetAfterSec": "", "all-clientConnection-qps": ""})
    assert result == policy({"plugins": enabling(NodeHealth={})["plugins"]})


def test_profiles_can_be_added_renamed_and_removed(admin):
    document = policy(enabling(NodeHealth={}), {"schedulerName": "old"})
    changes = {"p0-name": "web", "p1-remove": True, "new-name": "batch", "new-ImageLocality-weight": 4}
    profiles = parse_policy(edit(admin, document, changes)).profiles
    assert {name: one.enabled["score"]["ImageLocality"] for name, one in profiles.items()} == {"web": 1, "batch": 4}
    assert "NodeHealth" in profiles["batch"].plugins


def test_a_new_profile_takes_the_edits_to_the_first_unless_it_has_its_own(admin):
    first = {"p0-ImageLocality-weight": 7, "p0-NodeAffinity-weight": 9, "p0-TaintToleration-score": False}
    new = {"new-name": "batch", "new-NodeAffinity-weight": 5}
    berth, batch = parse_policy(edit(admin, policy(), first | new)).profiles.values()
    assert (berth.enabled["score"]["ImageLocality"], berth.enabled["score"]["NodeAffinity"]) == (7, 9)
    assert batch.enabled["score"] == berth.enabled["score"] | {"NodeAffinity": 5}


def test_edits_that_the_page_copied_add_no_profile_and_no_second_error(admin):
    def copied(weight):
        return {"edits_copied": True, "p0-NodeAffinity-weight": weight, "new-NodeAffinity-weight": weight}

    assert list(parse_policy(edit(admin, policy(), copied(9))).profiles) == ["berth"]
    assert list(errors(submit(admin, open_form(admin, policy()), copied(0)))) == ["p0-NodeAffinity-weight"]


@pytest.mark.parametrize(
    ("field", "value", "blamed", "complaint"),
    [
        ("p0-ServiceAntiAffinity-args-label", "no spaces", None, "not a valid name or label key"),
        ("p0-ServiceAntiAffinity-args-label", "", None, "required"),
        ("p0-ServiceAffinity-filter", True, "p0-ServiceAffinity-args-affinityLabels", "required"),
        ("p0-NodeLabel-args-presentLabels", "fine, -bad", None, "not a valid name or label key"),
        ("p0-StatusRateLimit-args-minIntervalSec", -1, None, ">= 0"),
        ("p0-NodeAffinity-weight", 0, None, "greater than or equal to 1"),
        ("p0-NodeAffinity-args-addedAffinity", "a: [", None, "not valid YAML"),
        ("p0-NodeAffinity-args-addedAffinity", "required: {}", None, "Unknown field"),
        (f"{FIT}-type", "RequestedToCapacityRatio", None, "needs requestedToCapacityRatio.shape"),
        (f"{FIT}-resources-weight", ["2", ""], f"{FIT}-resources", "required"),
        (f"{FIT}-resources-weight", ["many", ""], f"{FIT}-resources", "whole number"),
        ("all-leaderElection-renewDeadline", "1h", None, "must be longer than renewDeadline"),
        ("all-leaderElection-retryPeriod", "soon", None, "not a duration"),
        ("all-podMaxBackoffSeconds", 0, None, ">= 1"),
        ("p0-name", "default-scheduler", None, "would compete with the cluster's own scheduler"),
        ("all-leaderElection-resourceName", "kube-scheduler", None, "belongs to the cluster's own scheduler"),
        ("p0-remove", True, None, "needs a profile"),
        ("new-name", "berth", None, "Two profiles are named berth"),
        ("new-NodeAffinity-weight", 9, "new-name", "Give the new profile a name"),
        ("comment", " ", None, "required"),
    ],
)
def test_an_error_stands_at_the_field_at_fault(db, field, value, blamed, complaint):
    """Without the page, which takes most of the time, and which other tests cover."""
    blank = PolicyForm(read_policy("default"))
    data = QueryDict(mutable=True)
    for name, given in ({one.name: one.value() for one in blank} | {"comment": "An edit", field: value}).items():
        if given is not None:
            data.setlist(name, given if isinstance(given, list) else [str(given)])
    data.setlist(f"{FIT}-resources-name", ["", ""])
    [(name, [message])] = PolicyForm(read_policy("default"), data).errors.items()
    assert name == (blamed or field)
    assert complaint in message


def test_a_refused_form_keeps_all_that_was_typed(admin):
    typed = {f"{FIT}-resources-name": ["cpu", ""], "p0-ImageLocality-score": False, "p0-name": "Not valid"}
    refused = submit(admin, open_form(admin, policy()), typed)
    assert (list(errors(refused)), PolicyRevision.objects.count()) == (["p0-name"], 1)
    [profile] = saved(submit(admin, refused, {"p0-name": "berth"})).document["profiles"]
    assert profile["plugins"] == {"multiPoint": {"disabled": [{"name": "ImageLocality"}]}}
    assert profile["pluginConfig"][0]["args"] == {"scoringStrategy": {"resources": [{"name": "cpu"}]}}


@pytest.mark.parametrize("allowance", ["observe", "replace_default_scheduler"])
def test_what_the_workers_allow_is_allowed(admin, allowance):
    Worker.objects.create(name="a", **{allowance: True})
    unnamed = {key: value for key, value in policy().items() if key != "profiles"}
    assert edit(admin, unnamed) == unnamed
    assert list(parse_policy(edit(admin, unnamed, {"new-name": "berth"})).profiles) == ["default-scheduler", "berth"]


def test_workers_with_peers_need_an_election(admin):
    Worker.objects.create(name="a", needs_election=True)
    field = "all-leaderElection-leaderElect"
    assert list(errors(submit(admin, open_form(admin, policy()), {field: "False"}))) == [field]


def test_a_new_plugin_gets_its_form_with_no_code_in_the_admin(admin, monkeypatch):
    class Cheapest(Score):
        """Prefers cheap nodes."""

        class Args(Settings):
            price_label: Annotated[str, msgspec.Meta(description="Where a node's price is <written>.")] = "price"

    monkeypatch.setitem(PLUGINS, "Cheapest", Cheapest)
    page = open_form(admin, policy())
    assert all(text in page.text for text in ("Prefers cheap nodes.", "Price label", "price is &lt;written&gt;."))
    changes = {"p0-Cheapest-score": True, "p0-Cheapest-weight": 3, "p0-Cheapest-args-priceLabel": "cost"}
    plugin, weight = parse_policy(saved(submit(admin, page, changes)).document).profiles["berth"].scorers[-1]
    assert (plugin.args.price_label, weight) == ("cost", 3)


@pytest.mark.parametrize("query", ["preset=/etc/policy.yaml", "from=99", "from=one", f"from={10**30}"])
def test_the_form_starts_only_from_a_preset_or_a_revision(admin, query):
    assert admin.get(f"{REVISIONS}add/?{query}").status_code == 404


def test_queues_are_edited_as_yaml_and_a_bad_tree_is_refused_at_its_field(admin):
    text = "- {name: lab, limit: {nvidia.com/gpu: 8}}\n- {name: vision, parent: lab, namespaces: [vision]}"
    changes = {"p0-Queues-on": True, "p0-Queues-args-queues": text}
    queues = parse_policy(edit(admin, read_policy("default"), changes)).queue_sort.args.tree.queues
    assert (queues["vision"].parent, queues["lab"].limit) == ("lab", (("nvidia.com/gpu", 8),))

    changes["p0-Queues-args-queues"] = text.replace("parent: lab", "parent: lap")
    refused = errors(submit(admin, open_form(admin, read_policy("default")), changes))
    assert "no queue named 'lap'" in refused["p0-Queues-args-queues"]
