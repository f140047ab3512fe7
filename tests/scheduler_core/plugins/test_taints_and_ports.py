import pytest

from tests.builders import container, node, pod
from tests.judging import judged


def taint(key, effect="NoSchedule"):
    return {"key": key, "value": "yes", "effect": effect}


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"key": "gpu", "value": "yes"}, True),
        ({"key": "gpu", "value": "no"}, False),
        ({"key": "gpu", "operator": "Exists"}, True),
        ({"operator": "Exists"}, True),
        ({"key": "other", "operator": "Exists"}, False),
        ({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_tolerations(toleration, fits):
    assert bool(judged(pod("p", tolerations=[toleration]), node("a", taints=[taint("gpu")])).fits) == fits


@pytest.mark.parametrize(("operator", "fits"), [("Gt", ["950"]), ("Lt", ["-5", "800"])])
def test_a_toleration_compares_plain_whole_numbers(operator, fits):
    values = ("950", "900", "800", "-5", "0950", "+950", "9.5", "high", "", str(1 << 63))
    nodes = [node(value or "empty", taints=[taint("uptime") | {"value": value}]) for value in values]
    assert judged(pod("p", tolerations=[{"key": "uptime", "operator": operator, "value": "900"}]), *nodes).fits == fits


def test_a_taints_key_is_in_the_detail_and_not_in_the_message():
    verdict = judged(pod("p"), node("a", taints=[taint("secret-project", "NoExecute")]))
    assert verdict.message == "0/1 nodes are available: 1 node(s) had untolerated taint(s)."
    assert verdict.details("a") == ["does not tolerate secret-project=yes:NoExecute"]


def test_soft_taints_lower_the_score():
    nodes = [node(f"n{n}", taints=[taint(f"t{i}", "PreferNoSchedule") for i in range(n)]) for n in (0, 1, 3)]
    assert judged(pod("p"), *nodes).scores("TaintToleration") == {"n0": 300, "n1": 201, "n3": 0}


def test_a_cordon_admits_only_pods_that_tolerate_it():
    cordoned, tolerant = (
        node("a", unschedulable=True),
        [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}],
    )
    assert judged(pod("p"), cordoned).reasons("a") == ["node(s) were unschedulable"]
    assert judged(pod("p", tolerations=tolerant), cordoned).fits == ["a"]


def listening(port, **fields):
    return container(ports=[{"containerPort": 1, "hostPort": 80} | port], **fields)


@pytest.mark.parametrize(
    ("held", "wanted", "fits"),
    [
        ({}, {}, False),
        ({}, {"hostPort": 81}, True),
        ({}, {"protocol": "UDP"}, True),
        ({}, {"hostIP": "10.0.0.1"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "0.0.0.0"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, True),
    ],
)
def test_host_ports(held, wanted, fits):
    verdict = judged(
        pod("p", containers=[listening(wanted)]), node("a"), pod("q", on="a", containers=[listening(held)])
    )
    assert verdict.details("a") == ([] if fits else ["port 80/TCP is taken by default/q"])


@pytest.mark.parametrize(("restart_policy", "fits"), [("Always", []), ("", ["a"])])
def test_only_an_init_container_that_keeps_running_holds_its_port(restart_policy, fits):
    holder = pod("q", on="a", initContainers=[listening({}, restartPolicy=restart_policy)])
    assert judged(pod("p", containers=[listening({})]), node("a"), holder).fits == fits
