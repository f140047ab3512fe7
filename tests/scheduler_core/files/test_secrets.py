"""The error about a pasted manifest is stored, and anyone with a login can read it."""

import pytest

from scheduler_core.errors import BadInput
from scheduler_core.files.dump import parse_dump

POD = "kind: Pod\nmetadata: {name: p}\nspec:\n  containers: "


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (POD + "{env: [{name: KEY, value: hunter2}]}", "spec.containers: expected a list, got a mapping"),
        (POD + "[[--password, hunter2]]", "spec.containers[0]: expected a mapping, got a list"),
    ],
)
def test_an_error_quotes_no_field_that_may_hold_a_secret(text, problem):
    with pytest.raises(BadInput) as refusal:
        parse_dump([(text.encode(), "The manifest")])

    assert problem in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("quote", ['"', ""], ids=["json", "yaml"])
def test_a_warning_quotes_no_value(quote):
    text = '{"kind": "Node", "metadata": {"name": "a", "annotations": {"key": "hunter1", "key": "hunter2"}}}'
    [warning] = parse_dump([(text.replace('"', quote).encode(), "The manifest")]).warnings

    assert "'key' is given twice" in warning
    assert "hunter" not in warning
