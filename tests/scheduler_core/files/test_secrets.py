"""The error about a pasted manifest is stored, and anyone with a login can read it."""

import pytest

from scheduler_core.errors import BadInput
from scheduler_core.files.dump import parse_dump

POD = "kind: Pod\nmetadata: {name: p}\nspec:\n  containers: "


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"kind": "Secret", "stringData": {"password": "hunter2", "password": "hunter2"}}', "given twice"),
        (POD + "{env: [{name: KEY, value: hunter2}]}", "spec.containers: expected a list, got a mapping"),
        (POD + "[[--password, hunter2]]", "spec.containers[0]: expected a mapping, got a list"),
    ],
)
def test_an_error_quotes_no_field_that_may_hold_a_secret(text, problem):
    with pytest.raises(BadInput) as refusal:
        parse_dump([(text.encode(), "The manifest")])

    assert problem in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
