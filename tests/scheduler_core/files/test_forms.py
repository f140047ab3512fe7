"""Every form of the same cluster reads the same, and a broken one says where it is broken."""

import copy
import io
import json
import sys
from contextlib import suppress

import pytest

from scheduler_core.errors import BadInput
from scheduler_core.files.dump import parse_dump, read_dump
from scheduler_core.files.limits import MAX_BYTES
from tests.builders import decode, manifest, node, pod, service
from tests.forms import FORMS, as_json, as_yaml

ITEMS = [
    node("a", {"owner": "Zoë"}),
    node("b"),
    manifest("Namespace", "default", labels={"kubernetes.io/metadata.name": "default"}),
    service("web", {"app": "web"}),
    pod("web-1", {"app": "web"}, on="a", meta={"uid": "1", "creationTimestamp": "2026-01-02T03:04:05Z"}),
    pod("web-2", {"app": "web"}, meta={"uid": "2"}),
]
LIST = {"apiVersion": "v1", "kind": "List", "items": ITEMS}


def by_key(objects):
    return {(type(obj), obj.key): obj for obj in objects}


EXPECTED = by_key(map(decode, ITEMS))


def read(data):
    return by_key(parse_dump([(data if isinstance(data, bytes) else data.encode(), "in.txt")]).objects)


def typed_list(kind):
    items = [{key: item[key] for key in item.keys() - {"kind", "apiVersion"}} for item in ITEMS if item["kind"] == kind]
    return {"kind": f"{kind}List", "apiVersion": "v1", "items": items}


TYPED_LISTS = [typed_list(kind) for kind in ("Node", "Namespace", "Service", "Pod", "ReplicationController")]
LOGS = "==== START logs for container app of pod default/web-1 ====\n{ oops\n==== END logs for container app ====\n"


class TestOneFile:
    @pytest.mark.parametrize("form", FORMS)
    def test_a_list(self, form):
        assert read(FORMS[form](LIST)) == EXPECTED

    @pytest.mark.parametrize(
        "text",
        [
            pytest.param("".join(map(as_json, ITEMS)), id="json-values"),
            pytest.param("".join(map(json.dumps, ITEMS)), id="json-values-unspaced"),
            pytest.param(as_json(ITEMS), id="json-array"),
            pytest.param("---\n# empty\n---\n".join(map(as_yaml, ITEMS)), id="yaml-documents"),
            pytest.param("".join(map(as_json, TYPED_LISTS)), id="typed-lists"),
            pytest.param(as_yaml({"kind": "List", "items": TYPED_LISTS}), id="lists-in-a-list"),
            pytest.param(LOGS.join(map(as_json, TYPED_LISTS)), id="cluster-info-on-standard-output"),
            pytest.param(as_json(LIST) + as_json(LIST), id="twice"),
            pytest.param(as_json(LIST) + '{"kind": "PodList", "items": null}', id="null-items"),
        ],
    )
    def test_other_wrappings(self, text):
        assert read(text) == EXPECTED

    @pytest.mark.parametrize("encode", [as_json, as_yaml])
    @pytest.mark.parametrize("newline", ["\n", "\r\n"])
    @pytest.mark.parametrize(
        "paste",
        [
            "$ kubectl get nodes -o json\n{}\n$ kubectl get pods \\\n  --all-namespaces\n{}\n$ ",
            "me@host:~/x$ k get nodes\n{}\n[root@host ~]# cat pods\n{}\nme@host:~/x$",
            "PS C:\\Users\\me> kubectl get nodes\n{}\n❯ oc get pods\n{}",
            "kubectl get nodes\n{}\n➜  shop git:(main) kubectl get pods\n{}",
            "```yaml\n{}\n```\n\n~~~\n{}\n~~~\n",
            "Here's what I get: nothing.\n\n```console\n$ kubectl get all\n{}\n```\nAnd:\n```\n{}\n```\nThanks!",
            "{}\n```\n{}\n",
        ],
    )
    def test_a_paste_from_a_terminal_or_a_ticket(self, paste, newline, encode):
        halves = (encode(LIST | {"items": items}) for items in (ITEMS[:2], ITEMS[2:]))
        assert read(paste.format(*halves).replace("\n", newline)) == EXPECTED

    def test_a_prompt_or_a_fence_in_a_value_is_kept(self):
        labels = "    a: |-\n      $ kubectl get\n      ```\n    b: >-\n      x\n"
        (found,) = read(f"kind: Node\nmetadata:\n  name: a\n  labels:\n{labels}").values()
        assert found.labels == {"a": "$ kubectl get\n```", "b": "x"}

    @pytest.mark.parametrize(
        ("text", "error"),
        [
            ("$ kubectl get pods\nNAME   READY\nweb    0/1\n", "output for people"),
            ("See:\n```\n$ kubectl get pods\nkind: Pod\n a: b\n```\n", "line 5"),
        ],
    )
    def test_errors_in_a_paste(self, text, error):
        with pytest.raises(BadInput, match=error):
            read(text)

    def test_skips_other_kinds_and_other_groups(self):
        others = [
            {"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": 1}, "items": 3},
            {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "a"}, "spec": []},
            {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "other"}},
            {"apiVersion": "example.com/v1", "kind": "AllowList", "spec": {}},
        ]
        assert read(as_json(ITEMS + others)) == EXPECTED

    def test_a_whole_number_may_have_a_point(self):
        assert read(as_json(pod("p", priority=7.0))) == read(as_json(pod("p", priority=7)))

    def test_null_fields_are_absent(self):
        items = copy.deepcopy(ITEMS)
        items[0]["spec"] = None
        items[-1]["spec"] |= {"affinity": None, "tolerations": None, "volumes": [None], "nodeName": None}
        assert read(as_json(items)) == EXPECTED

    @pytest.mark.parametrize(
        ("document", "message"),
        [
            (pod("p", requests={"cpu": "lots"}), "Pod default/p: container 'main' resources.requests.cpu: 'lots' is"),
            (node("n", allocatable={"memory": "4GB"}), "Node n: status: memory: '4GB' is not a quantity"),
            (manifest("Node", "n", status={"capacity": {"cpu": "-1"}}), "Node n: cpu: '-1' is not a quantity"),
            (pod("p", nodeSelector={"a": "b", "gpu": True}), "nodeSelector.gpu: expected text, got true; put it in"),
            (pod("p", priority="7"), 'spec.priority: expected a whole number, got "7"; remove the quotes'),
            (pod("p", containers={"name": "x"}), "Pod default/p: spec.containers: expected a list"),
            (pod("p", tolerations=[{"operator": "exists"}]), "spec.tolerations[0].operator: there is no such choice"),
            (node("n", taints=[{"key": "a"}]), "Node n: spec.taints[0].effect: missing"),
            ({"kind": "PodList", "items": [{"metadata": {}}]}, "Pod in document 1, items[0]: metadata.name: missing"),
            ({"kind": "List", "items": ["x"]}, 'document 1, items[0]: expected a Kubernetes object, got "x"'),
            ({"kind": "List", "items": {}}, "items: expected a list"),
            ({"metadata": {"name": "x"}}, "object x: kind: missing"),
            (pod("p", nodeselector={}), "spec.nodeselector: there is no such field; did you mean nodeSelector?"),
            (pod("p", containers=[{"resources": {"request": {}}}]), "containers[0].resources.request: there is no"),
            (pod("p", containers=[{"tolerations": []}]), "containers[0].tolerations: this belongs in the pod's spec"),
            (
                {"kind": "Job", "metadata": {"name": "j"}, "spec": {"affinity": {}}},
                "Job j: spec.affinity: this belongs",
            ),
            ({"kind": "Deploymnet", "apiVersion": "apps/v1"}, "Kubernetes spells it Deployment"),
            ({"kind": "Node "}, "kind: it may hold only letters and digits"),
            (pod("p") | {"kind": "pod"}, "Kubernetes spells it Pod"),
            ({"kind": "Deployment", "metadata": {"name": "d"}, "spec": {}}, "spec.template.spec.containers: missing"),
        ],
    )
    def test_an_error_names_the_file_the_object_and_the_field(self, document, message):
        with pytest.raises(BadInput, match=r"^in\.txt: ") as refusal:
            read(as_json(document))
        assert message in str(refusal.value)

    def test_a_file_cut_short_names_its_last_line(self):
        with pytest.raises(BadInput, match=r"line 10, .* cut short"):
            read("\n".join(as_json(LIST).splitlines()[:10]))


def test_any_wrong_value_in_any_field_is_read_or_refused_but_never_a_crash():
    def spoil(value, wrong):
        yield wrong
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for spoilt in spoil(value[key], wrong):
                changed = copy.copy(value)
                changed[key] = spoilt
                yield changed

    job = {"kind": "Job", "metadata": {"name": "j"}, "spec": {"parallelism": 1, "template": pod("t")}}
    outcomes = []
    for wrong in (None, 1.5, 10**30, "", [[]], {"a": {}}):
        for document in spoil({"kind": "List", "items": [ITEMS[0], ITEMS[-2], job]}, wrong):
            outcomes.append("refused")
            with suppress(BadInput):
                read(json.dumps(document))
                outcomes[-1] = "read"
    assert set(outcomes) == {"read", "refused"}


@pytest.mark.parametrize(
    "text", ["NAME    READY   STATUS\nweb-1   0/1     Pending\n", "Name:         web-1\nNode: a: b"]
)
def test_says_how_to_get_objects_from_kubectl(text):
    with pytest.raises(BadInput, match="-o json"):
        read(text)


def test_several_files_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "old.yaml").write_bytes(FORMS["yaml-powershell"]([node("b", unschedulable=True), ITEMS[0]]))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(as_json(ITEMS[1:]).encode())))
    assert by_key(read_dump([tmp_path / "old.yaml", "-"]).objects) == EXPECTED


def test_a_cluster_info_folder(tmp_path):
    (tmp_path / "default/web-1").mkdir(parents=True)
    (tmp_path / "default/web-1/logs.txt").write_text(LOGS)
    (tmp_path / "._nodes.json").write_bytes(b"\0\5\x16\7")
    (tmp_path / "nodes.json").write_text(as_json(TYPED_LISTS[0]))
    (tmp_path / "default/events.json").write_text(as_json({"kind": "EventList", "items": [{"reason": "Pulled"}]}))
    for kind in ("Namespace", "Pod", "Service"):
        (tmp_path / f"default/{kind.lower()}s.json").write_text(as_json(typed_list(kind)))
    assert by_key(read_dump([tmp_path]).objects) == EXPECTED


def test_paths_that_hold_nothing(tmp_path):
    with pytest.raises(BadInput, match=r"absent\.json: No such file"):
        read_dump([tmp_path / "absent.json"])
    with pytest.raises(BadInput, match=r"holds no \.json"):
        read_dump([tmp_path])


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    with pytest.raises(BadInput, match=r"huge\.json: the input is larger than the limit of 4 GiB"):
        read_dump([tmp_path / "huge.json"])
