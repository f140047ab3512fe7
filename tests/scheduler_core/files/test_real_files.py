"""Files as tools print them, as bundles hold them, and as people scrub them."""

import json

import msgspec
import pytest

from scheduler_core.errors import BadInput
from scheduler_core.files.dump import parse_dump, read_dump
from scheduler_core.objects.base import Object
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from tests.builders import manifest, node, pod
from tests.forms import as_json, as_yaml

NODE, POD = node("a"), pod("web")
LIST = {"apiVersion": "v1", "items": [NODE, POD], "kind": "List", "metadata": {"resourceVersion": ""}}


def read(data):
    return parse_dump([(data if isinstance(data, bytes) else data.encode(), "in.txt")])


CLEAN = read(as_json(LIST)).objects
TEMPLATES = f"---\n# Source: shop/node.yaml\n{as_yaml(NODE)}---\n# Source: shop/pod.yaml\n{as_yaml(POD)}"
PULLED = "Pulled: registry.example/charts/shop:1.2.0\nDigest: sha256:0a1b\n"
WARNING = "Warning: v1 Endpoints is deprecated in v1.33+; use: discovery.k8s.io/v1 EndpointSlice\n"
STATUS = "NAME: shop\nLAST DEPLOYED: Fri Jan  2 03:04:05 2026\nNAMESPACE: default\nSTATUS: pending-install\n"
DRY_RUN = f"{STATUS}HOOKS:\n---\n{as_yaml(NODE)}MANIFEST:\n---\n{as_yaml(POD)}\nNOTES:\n1. Run: this: {{\nError: no\n"


class TestWhatToolsPrint:
    @pytest.mark.parametrize("newline", ["\n", "\r\n"])
    @pytest.mark.parametrize(
        "text",
        [
            pytest.param(PULLED + TEMPLATES, id="helm-template"),
            pytest.param(DRY_RUN, id="helm-install"),
            pytest.param(f'{PULLED}Release "shop" has been upgraded. Happy Helming!\n{DRY_RUN}', id="helm-upgrade"),
            pytest.param(WARNING + as_json(LIST), id="warning-before-json"),
            pytest.param(WARNING + as_yaml(LIST), id="warning-before-yaml"),
            pytest.param("\x1b[33;1mWarning:\x1b[0m v1 is deprecated\n" + as_json(LIST), id="coloured-warning"),
            pytest.param(as_json(NODE) + WARNING + as_json(POD) + WARNING, id="warnings-among-json"),
            pytest.param("I0102 03:04:05.678901  12 request.go:7] Waited: 1s\n" + as_json(LIST), id="kubectl-log"),
            pytest.param(as_json(NODE) + as_yaml(POD), id="json-then-yaml"),
        ],
    )
    def test_is_read_like_the_objects_alone(self, text, newline):
        assert read(text.replace("\n", newline)).objects == CLEAN

    @pytest.mark.parametrize("write", [as_json, lambda document: f"---\n{as_yaml(document)}"])
    def test_a_pods_log_may_hold_any_bytes(self, write):
        log = b"==== START logs for container app ====\ncaf\xe9 \0\xff{==== END logs for container app ====\n"
        assert read(write(NODE).encode() + log + write(POD).encode() + log).objects == CLEAN

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            (STATUS, "the status of a Helm release, without its manifests"),
            (f"{PULLED}{STATUS}MANIFEST:\na:\n\tb: 1", "line 9: a tab"),
            (WARNING + '{"a": 1\n"b": 2}', "line 3, column 1: not valid JSON"),
            (
                json.dumps(NODE) + "\nError from server (Forbidden): no pods",
                "line 2: the command that wrote this failed",
            ),
            (json.dumps(NODE) + "\n==== START logs for container app ====\nhello", "line 2: this pod's log has no end"),
            (as_yaml(LIST) + as_yaml(LIST | {"items": []}), "put a line of --- between them"),
            (as_yaml(NODE) + as_yaml(POD), "put a line of --- between them"),
        ],
    )
    def test_an_error_names_the_cause(self, text, message):
        with pytest.raises(BadInput) as refusal:
            read(text)
        assert message in str(refusal.value)

    @pytest.mark.parametrize("write", [as_json, as_yaml])
    def test_a_list_cut_at_any_line_of_its_items_is_refused(self, write):
        lines = write(LIST).splitlines(keepends=True)
        kind_line = next(number for number, line in enumerate(lines) if "List" in line)
        for length in range(2, kind_line + 1):
            with pytest.raises(BadInput, match="cut short"):
                read("".join(lines[:length]))

    def test_an_export_of_the_scheduler_simulator(self):
        def bare(obj):
            return {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")}

        export = {"pods": [bare(POD)], "nodes": [bare(NODE)], "pvcs": None, "schedulerConfig": {"parallelism": 16}}
        dump = read(as_json(export))
        assert dump.objects == CLEAN
        assert dump.warnings == ["in.txt: a KubeSchedulerConfiguration counts only in a file of its own, as --policy"]
        others = {key: [{"metadata": {"name": "x"}}] for key in ("pvs", "pvcs", "storageClasses", "priorityClasses")}
        kinds = {"PersistentVolume", "PersistentVolumeClaim", "StorageClass", "PriorityClass"}
        assert read(as_yaml(others)).kinds == kinds


@pytest.mark.parametrize("padding", [0, 5 << 20], ids=["small", "large"])
@pytest.mark.parametrize("quote", ['"', ""], ids=["json", "yaml"])
class TestARepeatedKey:
    def read(self, labels, quote, padding):
        text = '{"kind": "Node", "metadata": {"name": "a", "labels": {' + labels + "}}}" + " " * padding
        dump = read(text.replace('"', quote))
        return dump.objects[0].labels, dump.warnings

    def test_with_one_value_is_no_news(self, quote, padding):
        assert self.read('"disk": "ssd", "disk": "ssd"', quote, padding) == ({"disk": "ssd"}, [])

    def test_has_its_last_value_and_a_warning(self, quote, padding):
        labels, [warning] = self.read('"disk": 1, "disk": "ssd"', quote, padding)
        assert labels == {"disk": "ssd"}
        assert warning.startswith("in.txt: ")
        assert "the key 'disk' is given twice with different values" in warning


class TestABundle:
    SIDE_FILES = {
        "version.json": '{"major": "1"}',
        "pods-errors.json": '["the list timed out"]',
        "empty.json": "",
        "broken.json": '{"collector": ',
        "summary.json": '{"nodes": ["a"], "kind": "support-bundle"}',
        "Chart.yaml": "apiVersion: v2\nname: shop\n",
        "values.yaml": "workload:\n  kind: Deployment\n  metadata: {}\n",
    }

    def test_files_without_objects_are_skipped_and_counted(self, tmp_path):
        for name, text in (self.SIDE_FILES | {"cluster.json": as_json(LIST)}).items():
            (tmp_path / name).write_text(text)
        dump = read_dump([tmp_path])
        assert dump.objects == CLEAN
        [warning] = dump.warnings
        assert warning.startswith("skipped 7 files that hold no Kubernetes objects: ")

    @pytest.mark.parametrize(
        "text",
        [
            as_json(LIST)[:200],
            as_yaml(LIST).partition("kind: List")[0],
            as_json([POD, "oops"]),
            as_json({"items": [{"metadata": {"name": "web"}, "spec": {}}]}),
        ],
        ids=["cut-json", "cut-yaml", "stray-value", "no-kinds"],
    )
    def test_a_damaged_dump_is_not_skipped(self, tmp_path, text):
        (tmp_path / "nodes.json").write_text(as_json(NODE))
        (tmp_path / "pods.json").write_text(text)
        with pytest.raises(BadInput, match=r"pods\.json: "):
            read_dump([tmp_path])

    def test_side_files_alone_are_refused(self, tmp_path):
        (tmp_path / "version.json").write_text('{"major": "1"}')
        with pytest.raises(BadInput, match="there are no Kubernetes objects"):
            read_dump([tmp_path])
        with pytest.raises(BadInput, match="kind: missing"):
            read_dump([tmp_path / "version.json"])


def test_objects_that_share_a_uid_stay_apart_and_keep_their_references():
    scrubbed = {"uid": "REDACTED"}
    owner = {"kind": "Pod", "name": "web-1", "controller": True} | scrubbed
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "ownerReferences": [owner]} | scrubbed}
    volume = manifest(
        "PersistentVolume", "disk", spec={"claimRef": {"namespace": "default", "name": "data"} | scrubbed}
    )
    pods = [pod("web-0", meta=scrubbed), pod("web-1", meta=scrubbed), pod("other", meta={"uid": "its-own"})]

    dump = read(as_json([*pods, claim, volume]))

    uids = {one.name: one.uid for one in dump.pods}
    by_kind = {type(obj): obj for obj in dump.objects}
    assert len(set(uids.values())) == 3
    assert uids["other"] == "its-own"
    assert by_kind[PersistentVolumeClaim].controller.uid == uids["web-1"]
    assert by_kind[PersistentVolume].is_promised_to(by_kind[PersistentVolumeClaim])


class TestKinds:
    @pytest.fixture
    def widgets(self, monkeypatch):
        """Two kinds with one name, registered after the reader was imported."""
        monkeypatch.setattr(KINDS, "_kinds", dict(KINDS._kinds))
        kinds = [
            msgspec.defstruct("Widget", [], bases=(Object,), namespace={"api_version": f"{group}.example/v1"})
            for group in ("one", "two")
        ]
        KINDS.register(*kinds)
        return kinds

    def test_are_told_apart_by_their_group(self, widgets):
        versions = ("one.example/v1beta1", "two.example/v1", "three.example/v1")
        written = [{"apiVersion": version, "kind": "Widget", "metadata": {"name": "w"}} for version in versions]
        assert [type(obj) for obj in read(as_json([NODE, *written])).objects] == [Node, *widgets]

    @pytest.mark.usefixtures("widgets")
    @pytest.mark.parametrize(
        ("written", "message"),
        [
            ({"kind": "Widget"}, "expected one.example/v1 or two.example/v1, got none"),
            ({"kind": "Deployment", "apiVersion": "extensions/v1beta1"}, "expected apps/v1, got extensions/v1beta1"),
            ({"kind": "Job", "apiVersion": "apps/v1"}, "expected batch/v1, got apps/v1"),
        ],
    )
    def test_a_wrong_group_is_named(self, written, message):
        with pytest.raises(BadInput, match=f"apiVersion: {message}"):
            read(as_json(written))
