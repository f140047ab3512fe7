import msgspec
import pytest

from scheduler_core.objects.pod import Pod
from scheduler_core.sources.kube.listing import Reader
from tests.builders import pod

FROM_THE_FUTURE = [{"key": "tier", "operator": "Between", "value": "1-3"}]


def read(manifest):
    reader = Reader(None, Pod)
    return reader.decode(msgspec.Raw(msgspec.json.encode(manifest))), len(reader.undecodable)


def test_a_placed_pod_with_an_unknown_rule_still_holds_its_room():
    held, odd = read(pod("p", on="a", requests={"cpu": "2"}, tolerations=FROM_THE_FUTURE))
    assert (held.spec.node_name, held.requests["cpu"], odd) == ("a", 2000, 1)


@pytest.mark.parametrize("manifest", [pod("p", tolerations=FROM_THE_FUTURE), {"spec": {}}, {}])
def test_any_other_odd_pod_is_skipped_and_counted(manifest):
    assert read(manifest) == (None, 1)
