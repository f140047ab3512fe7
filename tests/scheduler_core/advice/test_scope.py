import random

import pytest

from scheduler_core.advice.scope.scope import WHOLE_CLUSTER, Scope
from scheduler_core.advice.words import some
from scheduler_core.engine.reporting.evidence import Preemption, Victim

SHOP = Scope(frozenset({"shop"}), frozenset({"sellers"}))


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("port 80/TCP is taken by bank/api-0", "port 80/TCP is taken by another team's pod"),
        ("taken by shop-2/api.v1.", "taken by another team's pod."),
        ("the extender a:80/v1 says that bank/b has it", "the extender a:80/v1 says that another team's pod has it"),
        ("taken by 7/8", "taken by another team's pod"),
        ("Wait for bank/a, bank/b, shop/c and 2 more", "Wait for 2 pods of other teams, shop/c and 2 more"),
        ("The budget bank/db allows no eviction: it needs 2", "Another team's budget allows no eviction: it needs 2"),
        (
            "Held by StatefulSet bank/db (1.5Gi), Job shop/a (2)",
            "Held by another team's StatefulSet (1.5Gi), Job shop/a (2)",
        ),
        (
            "the most is held by bank (4), sellers (2) and 1 more",
            "the most is held by another queue (4), sellers (2) and 1 more",
        ),
        ("lost: bank/a (ledger, 0cache), shop/b (tmp).", "lost: another team's pod, shop/b (tmp)."),
        ('bank/a: pods "a" is forbidden\nin bank', "Another team's pod"),
        (
            "z=a holds 2 pods with anti-affinity to app notin (bank), tier",
            "z=a holds 2 pods with anti-affinity to the pod",
        ),
    ],
)
def test_a_message_loses_other_teams_names(stored, shown):
    assert (SHOP.text(stored), SHOP.text(shown), WHOLE_CLUSTER.text(stored)) == (shown, shown, stored)


@pytest.mark.parametrize(
    "message",
    [
        "0/5 nodes are available: 2 Insufficient nvidia.com/gpu, 3 node(s) didn't match Pod's node affinity/selector.",
        "1 node(s) had untolerated taint {team/gpu: true}, 1 Insufficient acme/fpga.",
        "wants node/type=gpu, sku/size in (l), and has the taint berth/kept-for=pod-1:NoSchedule",
        'Back-off pulling image "library/nginx": docker.io/library/nginx:1 not found',
        "Extender gpushare:32766/scheduler",
        "The extender licences/v1 reported an error: none is left",
        "The extenders a:80/filter, b/v1 were not asked for this answer",
        "Pod should schedule on: nodeclaim/default-abc",
        "the claim shop/data of ReplicaSet/web needs apps/v1",
    ],
)
def test_a_slash_that_names_no_other_team_stays(message):
    assert SHOP.text(message) == message


def test_any_valid_name_is_hidden_wherever_a_sentence_puts_it():
    dice = random.Random(1)

    def name(inner):
        return f"{dice.choice('a7')}{''.join(dice.choices(inner, k=dice.randrange(9)))}q{dice.choice(['', '0'])}"

    for _ in range(500):
        keys = some([f"{name('ab1-')}/{name('ab1-.')}" for _ in range(dice.randint(1, 6))])
        sentence = dice.choice(["{}", "by {}.", "({})", "for {}; and", "move {} off a", "Job {} (3)", "pod {}, which"])
        assert "q" not in SHOP.text(sentence.format(keys))


def test_another_teams_object_keeps_only_its_numbers():
    ours, theirs = Victim("shop", "a", "uid-a", 1, ["shop/b"]), Victim("bank", "c", "uid-c", 2, ["bank/d"])
    stored = Preemption("n1", [ours, theirs], 3, "why")
    assert SHOP.limit(stored) == Preemption(
        "n1", [ours, Victim("", "another team's pod", "", 2, ["another team's budget"])], 3, "why"
    )
    assert stored.victims[1].name == "c"
