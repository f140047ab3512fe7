import pytest

from scheduler_core.policy.loading import PRESETS, load_policy, read_policy
from tests.forms import FORMS


@pytest.mark.parametrize("form", FORMS)
def test_a_policy_file_reads_the_same_in_every_form(form, tmp_path):
    for preset in PRESETS:
        document = read_policy(preset) | {"clientConnection": {"qps": 50.5}, "leaderElection": {"leaderElect": True}}
        (tmp_path / "policy").write_bytes(FORMS[form](document))
        assert load_policy(str(tmp_path / "policy")).document == document
