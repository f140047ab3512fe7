import random

import pytest

from dashboard.queries.labels import parse_selector, selected
from scheduler_core.models import NodeRecord
from tests.builders import node
from tests.stage import Stage

KEYS = ["app", "example.com/tier", "1"]
VALUES = ["web", "1", "10", "true", "null", ""]


def test_the_database_selects_what_the_engine_would(db):
    dice = random.Random(4)
    labels = {f"n{i}": {key: dice.choice(VALUES) for key in dice.sample(KEYS, i % 4)} for i in range(60)}
    Stage(*(node(name, own) for name, own in labels.items()))
    forms = ["{0}", "!{0}", "{0}={1}", "{0} == {1}", "{0}!={1}", "{0} in ({1}, {2})", "{0} notin ({1},{2})"]
    forms += ["{0}>9", "{0} < 2"]
    for _ in range(100):
        parts = [
            dice.choice(forms).format(dice.choice(KEYS), *dice.sample(VALUES, 2)) for _ in range(dice.randint(1, 2))
        ]
        selector = ", ".join(parts)
        expected = {name for name, own in labels.items() if parse_selector(selector).matches(own)}
        assert {row.name for row in selected(NodeRecord.objects.all(), selector)} == expected, selector


def test_a_selector_reads_as_it_does_for_kubectl():
    assert str(parse_selector(" a==1, b != 2,c in (x, y),!d,e, f notin(z),")) == "a=1, b!=2, c in (x, y), !d, e, f!=z"


@pytest.mark.parametrize("selector", ["=a", "a in b", "a in (b", "a b", 'a"=b', "a," * 21])
def test_what_is_no_selector_is_refused(selector):
    with pytest.raises(ValueError, match="selector"):
        parse_selector(selector)
