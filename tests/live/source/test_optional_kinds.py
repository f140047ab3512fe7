"""A kind that the cluster may lack, forbid or fail to list."""

import itertools

import pytest

from scheduler_core.objects.base import Object
from scheduler_core.objects.kinds import KINDS
from scheduler_core.policy.schema import LeaderElection
from scheduler_core.sources.kube import checks, unavailable_kinds, watcher
from scheduler_core.sources.kube.target import Target
from tests.commands import run_berth
from tests.live.roles import EVERYTHING, kubeconfig_allowed_to, reading
from tests.support.processes import wait_for

_groups = (f"test{number}.example.com" for number in itertools.count())  # A deleted CRD takes a while to go.


@pytest.fixture
def kind(monkeypatch):
    class Widget(Object):
        api_version = f"{next(_groups)}/v1"
        older_versions = ("v1beta1", "v1alpha1")
        plural = "widgets"
        optional = True

    monkeypatch.setitem(KINDS._kinds, Widget.group_kind(), Widget)
    monkeypatch.setattr(watcher, "ASK_IF_SERVED_SECONDS", 0.2)
    return Widget


def install(control_plane, kind, *versions):
    group, schema = kind.group_kind().group, {"openAPIV3Schema": {"type": "object"}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": v, "served": True, "storage": v == versions[0], "schema": schema} for v in versions],
        },
    }
    control_plane.create(definition)
    control_plane.create({"apiVersion": f"{group}/{versions[0]}", "kind": "Widget", "metadata": {"name": "one"}})
    return definition


def without_optional_kinds(control_plane, name):
    rules = [
        reading(*(kind.plural for kind in KINDS if not kind.optional)),
        EVERYTHING | {"resources": ["leases", "events"]},
    ]
    return kubeconfig_allowed_to(control_plane, name, *rules)


def test_a_crd_is_noticed_when_it_comes_and_when_it_goes(control_plane, proxy, start_source, kind):
    source = start_source().wait_to_lead()
    wait_for(lambda: source.cache.unavailable["Widget"] == "the cluster does not serve it")

    definition = install(control_plane, kind, "v1alpha1", "v1beta1", "v2")
    wait_for(lambda: source.cache.names("Widget") == {"one"} and not source.cache.unavailable["Widget"])
    wait_for(lambda: proxy.count(r"GET .*/v1beta1/widgets\?watch"))

    control_plane.delete(definition)
    wait_for(lambda: source.cache.unavailable["Widget"] and not source.cache.names("Widget"))
    assert (len(source.cache.terms), source.status.problem, source.status.forbidden_kinds) == (1, "", ())


def test_a_forbidden_kind_is_told_from_an_absent_one(control_plane, start_source, kind):
    kubeconfig = without_optional_kinds(control_plane, "no-widgets")

    def missing():
        return [
            permission.verb
            for permission in checks.missing_permissions(Target(kubeconfig), LeaderElection(), observe=True)
            if permission.optional_kind is kind
        ]

    source = start_source(kubeconfig).wait_to_lead()
    wait_for(lambda: source.cache.unavailable["Widget"] == "the cluster does not serve it")
    assert not missing()
    assert "Widget" not in checks.list_everything(Target(kubeconfig)).forbidden_kinds

    install(control_plane, kind, "v1")
    wait_for(lambda: source.cache.unavailable["Widget"] == "Berth may not list it")
    wait_for(lambda: "Widget" in source.status.forbidden_kinds)
    assert missing() == ["list", "watch"]
    assert "Widget" in checks.list_everything(Target(kubeconfig)).forbidden_kinds
    assert source.cache.leading


@pytest.mark.parametrize("fault", [{"status": 500}, {"hold": True}], ids=["fails", "hangs"])
def test_a_broken_kind_does_not_hold_up_leadership(control_plane, proxy, start_source, kind, fault, monkeypatch):
    monkeypatch.setattr(watcher, "OPTIONAL_LIST_SECONDS", 1)
    install(control_plane, kind, "v1")
    broken = proxy.inject(".*/widgets", **fault)
    source = start_source().wait_to_lead()
    assert source.cache.unavailable["Widget"]
    assert not source.status.problem
    if "status" in fault:
        assert checks.list_everything(Target(proxy.kubeconfig)).failed_kinds == ("Widget",)
    broken.end()
    wait_for(lambda: source.cache.names("Widget") == {"one"} and not source.cache.unavailable["Widget"])


def test_the_log_blames_a_kind_only_while_the_server_is_well(proxy, start_source, monkeypatch, caplog):
    caplog.set_level("INFO", unavailable_kinds.__name__)
    monkeypatch.setattr(unavailable_kinds, "LOOK_SECONDS", 0.1)
    down = proxy.inject("GET", status=503)
    source = start_source(observe=True)
    wait_for(lambda: source.cache.unavailable.get("Job") and proxy.count("GET /apis/batch/v1$") > 12)
    assert not [message for message in caplog.messages if "Going on" in message]

    broken = proxy.inject(".*/jobs", status=500)
    down.end()
    wait_for(lambda: "Going on without Job.batch: the API server fails to list it." in caplog.messages)
    broken.end()
    wait_for(lambda: "Now reading Job.batch." in caplog.messages)


def test_the_doctor_only_warns_of_an_optional_kind(control_plane, tmp_path):
    kubeconfig = without_optional_kinds(control_plane, "no-jobs")
    done = run_berth("doctor", "--observe", f"--kubeconfig={kubeconfig}", f"--data-dir={tmp_path}")
    assert "warn permissions  May not list jobs.batch." in done.stdout
    assert done.returncode == 0
