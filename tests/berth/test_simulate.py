"""`berth simulate`, and the fixes in `berth explain`."""

import json
import re
from pathlib import Path

import pytest

from berth.cli import main
from scheduler_core.objects.node import ZONE
from tests.advising import deployment, event, member, workload
from tests.builders import manifest, node, pod, service
from tests.gang_builders import gang, gpu_nodes
from tests.patching import patched

CLUSTER = [
    node("a", {ZONE: "a"}),
    node("b", {ZONE: "b"}),
    node("spare", {ZONE: "b"}, allocatable={"cpu": "8"}, unschedulable=True),
    service("web", {"app": "web"}),
    *(member("web", index, "1500m", on="ab"[index % 2]) for index in range(3)),
]


@pytest.fixture
def berth(tmp_path, capsys, monkeypatch):
    """Runs a command on manifests, and returns what it printed."""
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")  # So that what `main` sets is undone.

    def run(command, manifests, *flags, status=0):
        (dump := tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": manifests}))
        assert main([command, str(dump), *flags]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "-ojson" in flags else printed.err if status else printed.out

    return run


def test_the_text_leads_with_the_answer(berth):
    lines = [" ".join(line.split()) for line in berth("simulate", CLUSTER, "--lose-zone", "a").splitlines()]

    assert lines[0] == "The change does not go through: 1 pod would stay pending."
    assert {"Deployment default/web 1 Displaced b", "default/web a: 2, b: 1 b: 2"} <= set(lines)


def test_changes_combine_and_the_json_has_the_documented_fields(berth, tmp_path):
    (file := tmp_path / "api.json").write_text(json.dumps(deployment("api", 1, "500m")))
    flags = "--drain=a", "--add-nodes=a=2", "--scale=default/web=4", f"--apply={file}", "--fit=api", "-ojson"

    answer = berth("simulate", CLUSTER, *flags)

    assert " ".join(answer) == (
        "placed pending lost preempted spread room notes workloads "
        "not_created stalled blocked skipped incomplete adds verdict upgrade moves"
    )
    assert " ".join(answer["placed"][0]) == "namespace name workload origin from_node node cause message"
    assert sorted(fate["origin"] for fate in answer["placed"]) == ["displaced", "displaced", "new", "new"]
    assert answer["room"]["more"] == 11


def test_the_backlog_says_that_it_leaves_out_a_waiting_gang(berth):
    assert "wait with a gang are not counted" in berth("simulate", [*gpu_nodes(1), *gang("train", 2)], "--backlog")


def test_the_backlog_is_ranked(berth):
    waiting = [member("big", index, "3") for index in range(5)]

    assert berth("simulate", CLUSTER + waiting, "--backlog").startswith("Uncordon spare: places 2 of 5\n")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "Name a change"),
        (["--scale=web"], "is not a name and a number"),
        (["--add-nodes=a=-1"], "is not a name and a number"),
        (["--drain=a,spar"], "Did you mean spare?"),
        (["--backlog", "--drain=a"], "takes none"),
        (["--drain=a", "--fail-on=pendng"], "'pendng' is none of"),
        (["--drain=a", "-n", "a/b"], "not the name of a namespace"),
        (["--backlog", "--fail-on=any"], "makes none"),
        (["-", "--apply=-"], "not both"),
    ],
)
def test_bad_input_is_named(berth, flags, words):
    assert words in berth("simulate", CLUSTER, *flags, status=2)


@pytest.mark.parametrize(
    ("subject", "kinds"),
    [
        (pod("big", requests={"cpu": "6"}), ["Node", "Node", "Pod"]),
        (deployment("big", 1, "6"), ["Node", "Node", "Deployment"]),
        (deployment("big", 2, "6"), ["Node", "Deployment"]),  # The cordoned node would take only one of the two.
    ],
    ids=["pod", "template", "two replicas"],
)
def test_explains_fixes_name_an_object_of_the_dump_and_make_the_pod_fit(berth, subject, kinds):
    [explained] = berth("explain", [*CLUSTER, subject], "-ojson")["pods"]

    assert [fix["changes"][0]["kind"] for fix in explained["fixes"]] == kinds
    for fix in explained["fixes"]:
        [again] = berth("explain", patched([*CLUSTER, subject], fix["changes"]), "-ojson")["pods"]
        assert ([one["name"] for one in again["nodes"] if not one["failed"]], again["fixes"]) == (fix["nodes"], [])


def test_explain_shows_what_the_autoscaler_last_said_of_this_pod_above_the_fixes(berth):
    events = [
        event("big", "NotTriggerScaleUp", "max node group size reached"),
        event("big", "TriggeredScaleUp", "pool 1->2", at="2026-01-02T00:00:00Z"),
        event("big", "Nominated", "of an earlier pod", at="2026-01-03T00:00:00Z", uid="gone"),
        event("big", "Pulled", "not an autoscaler's", at="2026-01-03T00:00:00Z"),
        event("big", "Nominated", "unreadable", at="yesterday"),
    ]

    text = berth("explain", [*CLUSTER, pod("big", requests={"cpu": "6"}), *events])

    assert text.index("Its autoscaler said (TriggeredScaleUp): pool 1->2") < text.index("1. Uncordon spare.")


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--lose-zone=a", "--fail-on=pending"], 3),
        (["--lose-zone=a", "--fail-on=lost,stalled", "--fail-on=any"], 3),
        (["--lose-zone=a", "--fail-on=lost, not_created"], 0),
        (["--drain=b", "--add-nodes=a=1", "--fail-on=pending,blocked"], 0),
        (["--drain=b", "--add-nodes=a=1", "--fail-on=incomplete"], 3),
        (["--add-nodes=a=1", "--fail-on=any"], 0),
    ],
)
def test_the_gate_fails_on_what_the_change_adds_and_not_on_what_was_there(berth, flags, status):
    printed = berth("simulate", [*CLUSTER, pod("stuck", requests={"cpu": "99"})], *flags, status=status)

    assert printed.startswith("berth: failing on" if status else "The change ")


def test_a_chart_goes_to_the_namespace_given_and_its_test_hook_nowhere(berth, tmp_path):
    chart = [deployment("api", 1, "100m"), pod("smoke", meta={"annotations": {"helm.sh/hook": "test"}})]
    chart += [pod("migrate", meta={"annotations": {"helm.sh/hook": "pre-install, pre-upgrade"}})]
    for one in chart:
        del one["metadata"]["namespace"]
    (file := tmp_path / "chart.json").write_text(json.dumps([*chart, pod("own", meta={"namespace": "other"})]))

    placed = berth("simulate", CLUSTER, f"--apply={file}", "-n", "shop", "-ojson")["placed"]

    assert sorted(f"{one['namespace']}/{one['name']}" for one in placed) == [
        "other/own",
        "shop/api-new-0",
        "shop/migrate",
    ]


def test_explain_gives_admissions_refusal_and_a_daemon_sets_missing_node(berth):
    rules = manifest("LimitRange", "floor", spec={"limits": [{"type": "Container", "min": {"cpu": "1"}}]})
    new = [rules, deployment("tiny", 1, "10m"), workload("DaemonSet", "agent", cpu="2")]

    agent, tiny = berth("explain", CLUSTER + new, "-ojson")["pods"]

    assert (agent["name"], all(one["failed"] for one in agent["nodes"])) == ("agent-a", True)
    assert "LimitRange floor: minimum cpu" in tiny["notes"][0]
    assert "would not be created" in berth("explain", CLUSTER + new, "--pod=tiny").splitlines()[0]


def test_the_readme_shows_what_the_command_prints(capsys, monkeypatch):
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")
    monkeypatch.chdir(Path(__file__).parents[2])
    [(command, shown)] = re.findall(
        r"\$ uv run berth (simulate .*?)\n(.*?)```", Path("README.md").read_text(), re.DOTALL
    )

    assert (main(command.split()), capsys.readouterr().out.strip()) == (0, shown.strip())
