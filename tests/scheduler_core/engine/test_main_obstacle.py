import pytest

from tests.builders import GPU, enabling, node, pod
from tests.judging import judged

TAINT = [{"key": "dedicated", "effect": "NoSchedule"}]
CROWD = [node(f"plain-{index}") for index in range(5)]
POOL = {"pool": "batch"}


@pytest.mark.parametrize(
    ("subject", "special", "cause"),
    [
        (pod("p", nodeSelector=POOL), [], "node(s) didn't match Pod's node affinity/selector"),
        (pod("p", nodeSelector=POOL), [node("x", POOL, taints=TAINT)], "node(s) had untolerated taint(s)"),
        (pod("p", nodeSelector=POOL), [node("x", POOL, allocatable={"cpu": "1m"})], "Insufficient cpu"),
        (pod("p", requests={GPU: "1"}), [], f"Insufficient {GPU}"),
        (
            pod("p", requests={GPU: "1"}),
            [node("x", allocatable={GPU: "1"}, unschedulable=True)],
            "node(s) were unschedulable",
        ),
        (pod("p", requests={"cpu": "5"}), [node("x", allocatable={"cpu": "8"}, taints=TAINT)], "Insufficient cpu"),
    ],
)
def test_the_cause_is_what_stops_the_pod_on_the_nodes_that_it_is_meant_for(subject, special, cause):
    assert judged(subject, *CROWD, *special).cause == cause


def test_a_node_that_is_down_is_blamed_for_that_and_not_for_its_taint():
    down = node("x", POOL, ready="Unknown", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    verdict = judged(pod("p", nodeSelector=POOL), *CROWD, down, profile=enabling(NodeHealth={}))
    assert verdict.cause == "node(s) were not ready"
