import json

import msgspec
import pytest

from scheduler_core.errors import BadInput
from scheduler_core.files.dump import parse_dump
from scheduler_core.objects.affinity import REQUIRED
from scheduler_core.objects.kinds import KINDS
from scheduler_core.policy.errors import PolicyError
from tests.builders import node, node_affinity, pod, pod_term, requirement, spread
from tests.judging import configured, judged

NEWER = requirement("tier", "Matches", "gold.*")
NEWER_TERM = {"topologyKey": "zone", "labelSelector": {"matchExpressions": [NEWER]}}
UNSUPPORTED = [
    ({"schedulingGroup": {}}, "spec.schedulingGroup"),
    ({"workloadRef": {"name": "train", "podGroup": "workers"}}, "spec.workloadRef"),
    ({"tolerations": [{"key": "tier", "operator": "Between"}]}, "spec.tolerations[0].operator"),
    ({"tolerations": [{"operator": "Exists", "effect": "NoAdmit"}]}, "spec.tolerations[0].effect"),
    ({"preemptionPolicy": "PreemptAnyone"}, "spec.preemptionPolicy"),
    ({"affinity": node_affinity({"matchExpressions": [NEWER]})}, "nodeSelectorTerms[0].matchExpressions[0].operator"),
    ({"affinity": {"podAntiAffinity": {REQUIRED: [NEWER_TERM]}}}, "labelSelector.matchExpressions[0].operator"),
    ({"topologySpreadConstraints": [spread({}, "zone", whenUnsatisfiable="Evict")]}, "[0].whenUnsatisfiable"),
    ({"topologySpreadConstraints": [spread({}, "zone", nodeTaintsPolicy="Weigh")]}, "[0].nodeTaintsPolicy"),
]


def read(*manifests):
    return parse_dump([(json.dumps(manifests).encode(), "dump.json")])


@pytest.mark.parametrize(("fields", "path"), UNSUPPORTED)
def test_a_pending_pod_is_refused_under_any_policy_and_the_field_is_named(fields, path):
    bare = {"plugins": {"preFilter": {"disabled": [{"name": "*"}]}}}
    verdict = judged(pod("p", **fields), node("a", {"zone": "z"}), profile=bare)
    assert not verdict.fits
    assert "Berth cannot judge" in verdict.message
    assert f"{path})" in verdict.message


@pytest.mark.parametrize("fields", [fields for fields, _ in UNSUPPORTED])
def test_a_dump_is_read_and_other_pods_are_judged(fields):
    assert len(read(pod("waits", **fields), pod("runs", on="a", **fields)).pods) == 2
    assert judged(pod("p"), node("a", {"zone": "z"}), pod("runs", on="a", **fields)).fits == ["a"]


def test_a_placed_pod_keeps_the_terms_beside_one_that_is_unknown():
    apart = {"podAntiAffinity": {REQUIRED: [NEWER_TERM, pod_term({"app": "db"})]}}
    assert judged(pod("p", {"app": "db"}), node("a"), node("b"), pod("q", on="a", affinity=apart)).fits == ["b"]


def test_a_taint_with_an_unknown_effect_keeps_pods_off():
    odd = node("a", taints=[{"key": "k", "effect": "NoAdmit"}])
    assert len(read(odd).objects) == 1
    assert judged(pod("p"), odd, node("b")).fits == ["b"]


def test_no_field_of_any_kind_is_closed_to_new_values():
    _, schemas = msgspec.json.schema_components(list(KINDS))
    assert [name for name, schema in schemas.items() if '"enum"' in json.dumps(schema, default=str)] == []


def test_a_typo_in_a_manifest_is_still_an_error():
    with pytest.raises(BadInput, match=r"spec\.taints\[0\]\.effect: .* did you mean NoSchedule"):
        read(node("a", taints=[{"key": "k", "effect": "NoShedule"}]))


def test_a_policy_takes_no_unknown_value():
    rule = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "Evict"}
    with pytest.raises(PolicyError, match=r"defaultConstraints\[0\]\.whenUnsatisfiable"):
        judged(pod("p"), profile=configured(PodTopologySpread={"defaultingType": "List", "defaultConstraints": [rule]}))
