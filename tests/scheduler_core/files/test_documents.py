import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler_core.errors import BadInput
from scheduler_core.files.documents import read_documents
from scheduler_core.files.limits import MAX_DEPTH
from tests.forms import as_yaml


def read(text):
    return read_documents(text if isinstance(text, bytes) else text.encode(), "in.txt")


@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("", []),
        ("# nothing\n---\n", []),
        ('{"a": 1}{"a": 2}\n{"a": 3}', [{"a": 1}, {"a": 2}, {"a": 3}]),
        ('\ufeff{"a": 1}\n\ufeff{"a": 2}', [{"a": 1}, {"a": 2}]),
        ('{"a": 1}\n---\n{"a": 2}\n---\na: 3', [{"a": 1}, {"a": 2}, {"a": 3}]),
        ("{a: 1, b: [x]}", [{"a": 1, "b": ["x"]}]),
        ("on: yes\n1: ~\nday: 2026-01-02", [{"on": True, "1": None, "day": "2026-01-02"}]),
        (
            "a: [0.5, 0644, 0x10, 1_000, 22:22, 5e41, '1', !!str 2]",
            [{"a": [0.5, 420, 16, 1000, "22:22", "5e41", "1", "2"]}],
        ),
        ("a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}", [{"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}]),
        ("<<: [{x: 1}, {x: 2, y: 2}]", [{"x": 1, "y": 2}]),
    ],
)
def test_reads(text, documents):
    assert read(text) == documents


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
DEEP_BY_ALIAS = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(MAX_DEPTH))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb:\n  c: 1\n  c: 2", "line 4: the key 'c' is given twice"),
        (
            "kind: List\nitems: [1]\nkind: List\nitems: [2]",
            "line 4: a second object would replace the one before it; put a line of --- between",
        ),
        ('{"a": {"cpu": "1", "memory": "1", "cpu": "2"}}', "the key 'cpu' is given twice with different values, among"),
        ('{"a": 1,\n"b": 2\n"c": 3}', "line 3, column 1: not valid JSON"),
        ('{"a": [1,\n', "cut short"),
        ('{"a": 1}\n\n---\nb: [', "line 5"),
        ('{"a": NaN}', "line 1, column 7: not valid JSON: expected a number"),
        ('{"a": "\\ud800 alone"}', "not valid JSON: unexpected end of"),
        ("a:\n\tb: 1", "line 2: a tab indents"),
        ("`a: 1`", "line 1, column 1: not valid YAML: nothing may start with '`'"),
        ("é: ü\nb: @c", "line 2, column 4: not valid YAML: nothing may start with '@'"),
        ('// exported\n{\n"a": 1}', "line 1: JSON and YAML have no //"),
        ('{\n// why\n"a": 1, "b": "c"}', "line 2: JSON and YAML have no //"),
        ('{"a": 1,\n# why\n"b": 1}', "line 2, column 1: not valid JSON: it has no comments"),
        ('{"a": 1,\n}', "line 2, column 1: not valid JSON: remove the comma"),
        ("a:\xa01\nb: 2", "line 1: it holds a no-break space"),
        ("a:\n\xa0\xa0b: 2", "line 2: no-break spaces indent"),
        ("a: 1\nb: \x07", "line 2: not valid YAML"),
        (b"a: 1\nb: caf\xe9", "line 2: this is not UTF-8 or UTF-16"),
        ("a: {{ .Values.a }}", "render it first"),
        ("a: !!python/object/apply:os.getcwd []", "means nothing to Kubernetes"),
        ("a: &a [*a]", "no complete anchor"),
        ("<<: 3", "must name a mapping"),
        pytest.param(ALIAS_BOMB, "aliases repeat more than the limit", id="alias-bomb"),
        pytest.param(DEEP_BY_ALIAS, "nested deeper than the limit", id="deep-by-alias"),
        pytest.param("a: " + "[" * 100_000, "nested deeper than the limit", id="deep-yaml"),
        pytest.param("[" * 100_000, "nested deeper than the limit", id="only-brackets"),
        pytest.param('{"a":' * 100_000, "nested deeper than the limit", id="deep-json"),
    ],
)
def test_refuses(text, message):
    with pytest.raises(BadInput, match=r"^in\.txt: ") as refusal:
        read(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize("key", ['"a"', "a"])
def test_the_limit_on_depth_is_exact(key):
    assert read(f"{{{key}: " * MAX_DEPTH + "1" + "}" * MAX_DEPTH)
    with pytest.raises(BadInput, match="nested deeper"):
        read(f"{{{key}: " * (MAX_DEPTH + 1) + "1" + "}" * (MAX_DEPTH + 1))


words = st.text() | st.sampled_from(["yes", "null", "010", "1.0", "1e3", "0x1", "2026-01-01", "~", "1:2", "="])
scalars = words | st.none() | st.booleans() | st.integers(-(10**18), 10**18)
keys = words.filter(lambda key: key != "<<" and not key.startswith("\xa0"))
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=10)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(keys, values, max_size=4))
def test_yaml_and_json_give_back_what_was_written(document):
    assert read(as_yaml(document)) == read(json.dumps(document)) == [document]
