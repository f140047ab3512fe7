"""Other packages' plugins, sound and faulty, found through real package metadata."""

import asyncio
import itertools
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from msgspec.structs import replace

from berth.plugins import FilterPlugin, ScorePlugin, Settings, edit_pod, label_node, reject
from scheduler_core.advice.fixes.plans import edited_spec
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.fixes.edits import RefusingNode
from scheduler_core.plugins.installed import discovery, guard
from scheduler_core.policy.loading import PolicyError, parse_policy
from tests.builders import decode, enabling, node, pod, policy
from tests.judging import judged
from tests.rig import Rig
from tests.support.processes import wait_for

RULE = enabling(Rule={})
TWO_PROFILES = policy(RULE, {"schedulerName": "other"})


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a class, or the text of a module, as the plugin `Rule`."""

    def forget():
        discovery.listed.cache_clear()
        discovery.load.cache_clear()
        sys.modules.pop("rules", None)

    def write(plugin, package="rules", name="Rule"):
        (info := tmp_path / f"{package}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[berth.plugins]\n{name} = rules:Rule\n")
        (tmp_path / "rules.py").write_text(plugin if isinstance(plugin, str) else "")
        monkeypatch.syspath_prepend(tmp_path)
        forget()
        if not isinstance(plugin, str):
            __import__("rules").Rule = plugin

    yield write
    forget()


def filtering(function):
    return type("Rule", (FilterPlugin,), {"filter": lambda self, pod, nodes: function(pod, nodes)})


def scoring(function):
    return type("Rule", (ScorePlugin,), {"score": lambda self, pod, nodes: function(pod, nodes)})


def test_berth_looks_for_no_package_while_a_policy_names_only_its_own_plugins():
    program = (
        "import sys; from scheduler_core.policy.loading import load_policy; load_policy('default');"
        "sys.exit('scheduler_core.plugins.installed' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_what_a_plugin_can_read(install):
    seen = {}

    def read(pod, nodes):
        seen.update(
            names=[each.name for each in nodes],
            labelled=[nodes.labelled("tier").tolist(), nodes.labelled("tier", "2").tolist()],
            tiers=nodes.by_label("tier", int, -1).tolist(),
            cpu=[nodes.allocatable("cpu").tolist(), nodes.requested("cpu").tolist()],
            webs=[nodes.count_pods({"app": "web"}, namespace).tolist() for namespace in ("", "shop")],
        )

    install(filtering(read))
    nodes = node("a", {"tier": "1"}), node("b", {"tier": "2"}), node("c")
    judged(pod("p"), *nodes, pod("web", {"app": "web"}, on="b"), pod("lost", on="gone"), profile=RULE)
    assert seen == {
        "names": ["a", "b", "c"],
        "labelled": [[True, True, False], [False, True, False]],
        "tiers": [1, 2, -1],
        "cpu": [[4000] * 3, [0, 100, 0]],
        "webs": [[0, 1, 0], [0, 0, 0]],
    }


def test_changing_what_it_read_harms_no_other_rule(install):
    def scribble(pod, nodes):
        for column in (nodes.allocatable("cpu"), nodes.labelled("tier"), nodes.requested("pods")):
            column[:] = 0

    install(filtering(scribble))
    rig = Rig(node("a", {"tier": "1"}), pod("first"), pod("second", nodeSelector={"tier": "1"}), policy=policy(RULE))
    assert (rig.node_of("first"), rig.node_of("second")) == ("a", "a")


@pytest.mark.parametrize(
    "count", [lambda nodes: nodes.count_pods({"app": "web"}) > 0, lambda nodes: nodes.requested("memory") > 0]
)
def test_a_rule_that_counts_pods_is_woken_and_preempts_without_saying_so(install, count):
    install(filtering(lambda pod, nodes: [reject(count(nodes), "node(s) ran a web")]))
    web = pod("web", {"app": "web"}, on="a", requests={"memory": "1Gi"})
    rig = Rig(node("a"), web, pod("bystander", on="a"), pod("p"), policy=policy(RULE))
    rig.wait(20)
    assert rig.statuses("p")[0].message.startswith("0/1 nodes are available: 1 node(s) ran a web.")
    rig.delete("web")
    assert rig.node_of("p") == "a"
    rig.put(web, pod("urgent", priority=10))
    assert rig.called("evict") == [("web", "urgent")]


def test_a_label_wakes_a_pod_that_a_rule_refused(install):
    install(filtering(lambda pod, nodes: [reject(~nodes.labelled("certified"), "node(s) were not certified")]))
    rig = Rig(node("a"), pod("p"), policy=policy(RULE))
    rig.wait(20)
    rig.put(node("a", {"certified": "yes"}))
    assert rig.node_of("p") == "a"


@pytest.mark.parametrize(
    ("result", "detail"),
    [
        (lambda nodes: 1 / 0, "filter raised ZeroDivisionError: division by zero"),
        (lambda nodes: sys.exit(3), "filter raised SystemExit: 3"),
        (lambda nodes: True, "filter gave a bool, where it should yield"),
        (lambda nodes: reject(True, "no"), "filter gave a Rejection, where it should yield"),
        (lambda nodes: ["node-a"], "filter gave a str"),
        (lambda nodes: [reject([True] * 3, "no")], "not a boolean for each of 2 nodes"),
        (lambda nodes: [reject([1, 0], "no")], "not a boolean for each of 2 nodes"),
        (lambda nodes: [reject(True, "two\nlines")], "not one line"),
        (lambda nodes: itertools.repeat(reject(False, "no")), "more than 100 results"),
    ],
)
def test_a_filter_that_fails_is_named_and_refuses_only_that_pod(install, result, detail):
    install(filtering(lambda pod, nodes: result(nodes) if "odd" in pod.labels else ()))
    odd = pod("odd", {"odd": "yes"}, priority=10)
    assert detail in judged(odd, node("a"), node("b"), profile=RULE).details("a")[0]
    rig = Rig(node("a"), node("b"), pod("low", on="a"), odd, pod("plain"), policy=policy(RULE))
    assert rig.statuses("odd")[0].message.startswith("0/2 nodes are available: plugin Rule failed.")
    assert rig.node_of("plain") and not rig.called("evict")


def test_a_pod_is_tried_again_after_a_passing_fault(install):
    faults = [OSError("not yet")]

    def flaky(pod, nodes):
        if faults:
            raise faults.pop()

    install(filtering(flaky))
    rig = Rig(node("a"), pod("p"), policy=policy(RULE))
    assert rig.node_of("p") is None
    rig.wait(11)
    assert rig.node_of("p") == "a"


def test_a_detail_that_fails_costs_only_the_detail(install):
    install(filtering(lambda pod, nodes: [reject([True, False], "node(s) were first", lambda index: {}[index])]))
    verdict = judged(pod("p"), node("a"), node("b"), profile=RULE)
    assert (verdict.fits, verdict.details("a")) == (["b"], ["Rule gave no detail: detail raised KeyError: 0"])


def test_scores_are_for_the_feasible_nodes_and_are_weighted(install):
    install(scoring(lambda pod, nodes: nodes.by_label("rank", float, 0)))
    nodes = node("a", {"rank": "90"}, unschedulable=True), node("b", {"rank": "20.9"}), node("c")
    profile = {"plugins": {"score": {"enabled": [{"name": "Rule", "weight": 2}]}}}
    assert judged(pod("p"), *nodes, profile=profile).scores("Rule") == {"b": 40, "c": 0}


@pytest.mark.parametrize("result", [lambda: 1 / 0, lambda: [101, 0], lambda: [np.nan, 1], lambda: [1], lambda: "best"])
def test_a_score_that_fails_is_named_and_left_out(install, result, caplog):
    install(scoring(lambda pod, nodes: result()))
    verdict = judged(pod("p"), node("a"), node("b"), profile=RULE)
    assert verdict.chosen and verdict.scores("Rule (failed)") == {"a": 0, "b": 0}
    assert "The plugin Rule failed: score" in caplog.text


@pytest.mark.parametrize("blocks", [True, False])
def test_a_call_that_never_returns_is_left_behind(install, monkeypatch, blocks):
    threads, released = [], threading.Event()

    def hang(pod, nodes):
        if "odd" in pod.labels:
            threads.append(threading.current_thread())
            monkeypatch.setattr(guard, "CALL_SECONDS", 60)  # The other pod's call must not depend on the machine.
            while not (released.wait() if blocks else False):
                pass

    install(filtering(hang))
    monkeypatch.setattr(guard, "CALL_SECONDS", 0.5)
    monkeypatch.setattr(guard, "ALLOWANCE_SECONDS", 600)
    rig = Rig(node("a"), pod("odd", {"odd": "yes"}), policy=policy(RULE))
    rig.put(pod("plain"))
    rig.wait(30)
    assert rig.statuses("odd")[0].message.startswith("0/1 nodes are available: plugin Rule is too slow.")
    assert (rig.node_of("plain"), len(threads)) == ("a", 1)
    released.set()
    wait_for(lambda: not threads[0].is_alive())


def test_on_the_loop_a_slow_plugin_gets_a_share_of_the_time_and_other_profiles_go_on(install, monkeypatch):
    install(filtering(lambda pod, nodes: time.sleep(0.02)))
    monkeypatch.setattr(guard, "ALLOWANCE_SECONDS", 0.05)
    monkeypatch.setattr(guard, "SHARE_OF_TIME", 1e-6)
    pods = *(pod(f"slow-{index}") for index in range(10)), pod("bystander", schedulerName="other")

    async def on_the_loop():
        return Rig(node("a"), *pods, policy=TWO_PROFILES)

    rig = asyncio.run(on_the_loop())
    assert rig.node_of("slow-0") == rig.node_of("bystander") == "a"
    assert all("plugin Rule is too slow" in rig.statuses(f"slow-{index}")[0].message for index in range(3, 10))
    assert len(Rig(node("a"), *pods, policy=TWO_PROFILES).called("bind")) == 11  # As in a forecast.


@pytest.mark.parametrize(
    ("module", "fault"),
    [
        ("import no_such_library", "ModuleNotFoundError"),
        ("def Rule(:", "SyntaxError"),
        ("raise SystemExit", "SystemExit"),
        ("class Rule: ...", "no subclass of FilterPlugin"),
        ("from berth.plugins import *\nclass Rule(FilterPlugin): Args = dict", "no subclass of Settings"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_stops_only_its_own_profiles(install, module, fault):
    install(module)
    document = policy(enabling(Rule={"limit": 3}), {"schedulerName": "other"})
    (warning,) = parse_policy(document).warnings
    assert warning.startswith("The plugin Rule of rules 1.0 could not be loaded, so the profile berth refuses every")
    assert fault in warning
    rig = Rig(node("a"), pod("own"), pod("bystander", schedulerName="other"), policy=document)
    assert rig.statuses("own")[0].message.startswith("0/1 nodes are available: plugin Rule could not be loaded.")
    assert rig.node_of("bystander") == "a"


def test_no_package_replaces_one_of_berths_plugins_or_another_packages(install):
    install("raise SystemExit", name="NodeAffinity")
    assert parse_policy(policy()).warnings == ()
    install("", package="one")
    install("", package="two")
    assert "each of one 1.0 and two 1.0" in parse_policy(policy(RULE)).warnings[0]


def test_its_name_and_its_arguments_are_checked(install):
    class Rule(FilterPlugin):
        class Args(Settings):
            most_pods: int = 1

            def __post_init__(self):
                self.most_pods = 100 // self.most_pods

    install(Rule)
    for profile, problem in (
        (enabling(Rulle={}), "did you mean Rule"),
        (enabling(Rule={"mostPod": 2}), "did you mean mostPods"),
        (enabling(Rule={"mostPods": 0}), "Rule failed to read its arguments: ZeroDivisionError"),
        ({"plugins": {"score": {"enabled": [{"name": "Rule"}]}}}, "Rule is not a score plugin"),
    ):
        with pytest.raises(PolicyError, match=problem):
            parse_policy(policy(profile))


def test_fixes_are_checked(install):
    offers = []

    class Rule(FilterPlugin):
        def fixes(self, pod, nodes, index):
            return offers[-1](nodes[index])

    install(Rule)
    subject, plugin = decode(pod("p")), parse_policy(policy(RULE)).profiles["berth"].plugins["Rule"]

    def edits(offer):
        offers.append(offer)
        choices = plugin.remedies(RefusingNode(subject, Cluster.of([decode(node("a"))]), 0, is_new=False))
        return tuple(edit for choice in choices for (edit,) in choice)

    def selecting(labels):
        return edits(lambda node: [edit_pod("select", lambda spec: replace(spec, node_selector=labels), "Choice.")])

    assert edits(lambda node: [label_node(node, "tier", "2", "")])[0].kubectl == ("label", "node", "a", "tier=2")
    assert edits(lambda node: [label_node(node, "tier", "two words", "")]) == edits(lambda node: ["reboot"]) == ()
    assert edited_spec(subject.spec, selecting({"tier": "2"})).node_selector == {"tier": "2"}
    assert edited_spec(subject.spec, selecting({"tier": 2})) is subject.spec
