import subprocess
import sys

import msgspec
import pytest

from scheduler_core.objects.devices import CelExpression, Device, DeviceSelector
from scheduler_core.plugins.devices.selectors import CelSelectors
from tests.device_builders import DRIVER, OWN, amounts, device

MEMORY = f'device.capacity["{DRIVER}"].memory'
FIFTY = str(list(range(50)))


def gpu(**attributes):
    usual = {"model": "a100", "index": 2, "firmware": {"version": "1.2.3-rc.10+b5"}, "other.io/root": "pci0"}
    return msgspec.convert(device("g", usual | attributes, capacity=amounts(memory="40Gi")), Device)


def compiled(expression):
    return CelSelectors()[DeviceSelector(CelExpression(expression))]


@pytest.mark.parametrize(
    "expression",
    [
        f'{OWN}.model == "a100" && {OWN}["index"] < 2.5 && device.attributes["other.io"].root == "pci0"',
        f'{MEMORY} == quantity("40960Mi") && {MEMORY}.isGreaterThan(quantity("41G"))',
        f'{MEMORY}.sub(quantity("39Gi")).add(1).asInteger() == 1073741825 && sign(quantity("-1m")) == -1',
        '!quantity("1500m").isInteger() && !isQuantity("1 G") && isSemver("v1.02", true) && !isSemver("1.2")',
        f'{OWN}.firmware.isLessThan(semver("1.2.3")) && {OWN}.firmware.isGreaterThan(semver("1.2.3-rc.9"))',
        f'{OWN}.firmware == semver("1.2.3-rc.10") && {OWN}.firmware.minor() == 2',
        '!("x" in device.attributes["none.io"]) && !has(device.capacity["none.io"].x)',
        '!("none.io" in device.attributes && device.attributes["none.io"].x == 1)',
        'size(device.attributes) == 2 && device.attributes.all(d, d != "no.io") && device.attributes["no.io"] == {}',
        'cel.bind(a, device.attributes, a["none.io"].?x.orValue(true))',
        f'{OWN}.model.find("[0-9]+") == "100" && "a1b2".findAll("[0-9]") == ["1", "2"]',
        "sets.contains([1, 2], [2]) && !sets.intersects([1], [2]) && [1, 3].isSorted() && [4, 3].min() == 3",
        '[1, 2].indexOf(2) == 1 && "abab".lastIndexOf("b") == 3 && ["a", "b"].join("-").replace("-", "") == "ab"',
        '" in device.attributes .join(".size() == 28 && !device.allowMultipleAllocations',
    ],
)
def test_true_selectors(expression):
    assert compiled(expression).judge(DRIVER, gpu()) is True
    assert compiled(f"!({expression})").judge(DRIVER, gpu()) is False


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        (f"{OWN}.ecc", "ecc"),
        (f"{OWN}.index", "not true or false"),
        ("1 +", "does not compile: Syntax error"),
        (f'{MEMORY}.isLessThan(semver("1.0.0"))', "a quantity is needed"),
        (f"{FIFTY}.all(a, {FIFTY}.all(b, {FIFTY}.all(c, true)))", "too costly"),
        (f'{FIFTY}.all(a, {FIFTY}.all(b, isQuantity("1")))', "too costly"),
        ("lists.range(900000).size() > 0", "too costly"),
        (f'"{"a" * 100}".replace("", "{"b" * 100}") != ""', "too costly"),
        ('cel.bind(a, "x", ' + "cel.bind(a, a + a, " * 40 + 'a != ""' + ")" * 41, "too costly"),
        ("true" + " " * 20_000, "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_selector_that_fails_says_why(expression, why):
    assert why in compiled(expression).judge(DRIVER, gpu())


def test_a_pattern_cannot_take_exponential_time():
    assert compiled(f'"{"a" * 60}!".find("(a+)+$") == ""').judge(DRIVER, gpu()) is True


def test_devices_that_differ_only_in_what_is_not_read_are_evaluated_once():
    selector = compiled(f'{OWN}.model == "a100"')
    selector.judge(DRIVER, gpu(uuid="1"))
    work = selector.work
    assert selector.judge(DRIVER, gpu(uuid="2")) is True
    assert selector.work - work < 10
    assert selector.judge(DRIVER, gpu(uuid="2", model="t4")) is False


def test_a_selector_that_may_read_anything_tells_all_devices_apart():
    selector = compiled(f'{OWN}.exists(name, name == "uuid")')
    assert [selector.judge(DRIVER, each) for each in (gpu(), gpu(uuid="1"))] == [False, True]


def test_a_cluster_without_claims_never_imports_the_runtime():
    script = (
        "import sys; from tests.builders import node, pod; from tests.rig import Rig;"
        "assert Rig(node('a'), pod('p')).node_of('p') == 'a'; assert not {'cel_expr_python', 're2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
