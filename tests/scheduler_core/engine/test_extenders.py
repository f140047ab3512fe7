"""Extenders in virtual time, where the test decides when each call is answered."""

import random
import subprocess
import sys
from collections import Counter
from typing import NamedTuple

import pytest

from scheduler_core.engine.ports import ExtenderError, ExtenderVerdict
from scheduler_core.engine.reporting.reports import PodState
from tests.advising import advised, deployment, forecast
from tests.builders import GPU, enabling, node, pod, policy
from tests.gang_builders import gang, gpu_nodes, gpu_pod, member
from tests.rig import Rig

EXTENDER = {"urlPrefix": "http://licences", "filterVerb": "filter", "prioritizeVerb": "rank", "weight": 2}
NOT_ASKED = "The extender licences was not asked for this answer, and may refuse nodes or prefer others."


class Question(NamedTuple):
    extender: object
    pod: str
    about: list | dict  # The names of nodes, or of the victims on each.
    done: object


class Extended(Rig):
    def __init__(self, *manifests, profile=None, observe=False, **settings):
        self.questions = []
        document = policy(profile or {}, extenders=[EXTENDER | settings])
        super().__init__(*manifests, policy=document, observe=observe, extender_api=lambda: self)

    def judge(self, filtering, prioritizing, pod, nodes, done):
        self.questions.append(Question([*filtering, *prioritizing][0], pod.name, [each.name for each in nodes], done))

    def preempt(self, extenders, pod, candidates, done):
        about = {name: {victim.uid for victim in each.pods} for name, each in candidates.items()}
        self.questions.append(Question(extenders[0], pod.name, about, done))

    @property
    def asked(self):
        return [question.pod for question in self.questions]

    def reply(self, refused=(), scores=None, unresolvable=(), position=0):
        question = self.questions.pop(position)
        messages = refused if isinstance(refused, dict) else dict.fromkeys(refused, "no licence")
        messages = {name: message for name, message in messages.items() if name in question.about}
        question.done(([ExtenderVerdict(question.extender, messages, set(unresolvable), scores)], []))
        self.run()

    def end_call(self, outcome):
        self.questions.pop(0).done(outcome)
        self.run()

    def allow_evictions(self, *names):
        """On these nodes, until no question about victims is left."""
        while self.questions and isinstance(offered := self.questions[0].about, dict):
            self.end_call(({name: uids for name, uids in offered.items() if name in names}, []))


def test_verdicts_and_scores_are_stored_like_a_plugins():
    rig = Extended(*map(node, "abc"), pod("web"))
    rig.reply(refused="a", scores={"b": 1, "c": 7})
    evidence, roster = rig.tries("web")[0].evidence, rig.tries("web")[0].roster
    assert [(each.plugin, each.reason, each.count) for each in evidence.refusals] == [
        ("Extender licences", "no licence", 1)
    ]
    ranked = [(each.node, tuple(each.scores[-1])) for each in evidence.ranking.nodes(roster)]
    assert ranked == [("c", ("Extender licences", 2, 7, 140)), ("b", ("Extender licences", 2, 1, 20))]


def test_a_recheck_does_not_say_that_a_refused_node_passes():
    rig = Extended(node("a"), pod("web"))
    rig.reply(refused="a")
    assert rig.scheduler.recheck("default/web", "a") is None


def test_a_message_for_each_of_many_nodes_makes_few_reasons():
    rig = Extended(*gpu_nodes(50), pod("web"))
    rig.reply(refused={f"node-{index}": f"only {index} free" for index in range(50)})
    assert len(rig.tries("web")[0].evidence.refusals) == 11
    assert "40 node(s) were refused by the extender licences" in rig.statuses("web")[0].message


def test_the_filters_run_again_after_the_answer():
    rig = Extended(node("a"), node("b"), pod("web", requests={"cpu": "3"}))
    rig.put(pod("intruder", requests={"cpu": "3"}, on="a"), node("new", allocatable={"cpu": "64"}))
    rig.reply(scores={"a": 10})
    assert rig.node_of("web") == "b"


def test_a_node_that_came_free_during_the_call_is_asked_about_before_any_refusal():
    rig = Extended(node("a"), pod("web"))
    rig.put(node("new"))
    rig.reply(refused="a")
    assert rig.questions[0].about == ["a", "new"] and not rig.statuses("web")
    rig.reply(refused="a")
    assert rig.node_of("web") == "new"


def test_a_refused_pod_is_asked_about_again_when_a_pod_leaves_and_after_half_a_minute():
    rig = Extended(node("a"), pod("holder", on="a"), pod("web"))
    rig.reply(refused="a")
    rig.wait(29)
    assert not rig.questions
    rig.wait(2)
    rig.reply(refused="a")
    rig.delete("holder")
    rig.wait(3)
    rig.reply()
    assert rig.node_of("web") == "a"


def test_pods_ask_one_at_a_time_by_priority_and_only_a_slow_call_is_overtaken():
    managed = [{"name": GPU}]
    rig = Extended(*gpu_nodes(3), gpu_pod("first"), gpu_pod("second"), managedResources=managed)
    rig.put(gpu_pod("urgent", priority=9), pod("plain"))
    assert rig.asked == ["first"] and rig.node_of("plain")
    rig.reply()
    assert rig.asked == ["urgent"]
    rig.wait(0.15)
    assert rig.asked == ["urgent", "second"]


def test_queues_take_turns_at_an_extender_by_their_share():
    queues = {"queues": [{"name": name, "namespaces": [name]} for name in ("red", "blue")]}
    pods = [gpu_pod(f"{team}-{i}", meta={"namespace": team}) for team in ("red", "blue") for i in range(4)]
    rig = Extended(*gpu_nodes(4), *pods, profile=enabling(Queues=queues))
    while rig.questions:
        rig.reply()
    assert Counter(name.partition("-")[0] for name, _ in rig.called("bind")) == {"red": 2, "blue": 2}


@pytest.mark.parametrize("interruption", ["deleted", "stand_by", "paused"])
def test_an_answer_that_comes_too_late_binds_nothing(interruption):
    rig = Extended(node("a"), pod("web"), pod("next"))
    if interruption == "deleted":
        rig.delete("web")
    elif interruption == "paused":
        rig.scheduler.pause(binding=True, preemption=True)
    else:
        rig.scheduler.stand_by()
    rig.reply()
    assert rig.api.calls == []
    rig.scheduler.pause(binding=False, preemption=False) if interruption == "paused" else rig.scheduler.lead()
    rig.run()
    while rig.questions:
        rig.reply()
    assert rig.node_of("next") == "a"


def test_a_failed_call_is_an_error_that_is_tried_again():
    rig = Extended(node("a"), pod("web"))
    rig.end_call(ExtenderError("The extender licences is down"))
    assert rig.statuses("web")[0][:2] == ("SchedulerError", "Extender failed: The extender licences is down")
    rig.wait(1.5)
    rig.reply()
    assert rig.node_of("web") == "a"


def test_nobody_is_evicted_from_a_node_that_only_the_extender_refuses():
    rig = Extended(node("a"), pod("low", on="a"), pod("web", priority=9))
    rig.reply(refused="a")
    assert not rig.called("evict") and rig.pods["web"].state is PodState.UNSCHEDULABLE


def contested(*others):
    victims = [gpu_pod(f"low-{index}", on=f"node-{index}", priority=index) for index in range(3)]
    return Extended(*gpu_nodes(3), *victims, *others, preemptVerb="preempt")


def test_a_preemptor_takes_the_best_node_that_the_extender_keeps():
    rig = contested(gpu_pod("urgent", priority=9))
    assert len(rig.questions[0].about) == 3
    rig.allow_evictions("node-1", "node-2")
    assert rig.called("evict") == [("low-1", "urgent")]


@pytest.mark.parametrize(
    "outcome",
    [
        ({}, []),
        ExtenderError("The extender licences is down"),
        ({"node-0": {"default/low-0", "default/vital"}}, []),  # It outranks the preemptor.
        ({"node-0": {"default/idle"}}, []),  # That makes no room.
    ],
)
def test_without_a_sound_answer_nobody_is_evicted_and_the_pod_asks_again(outcome):
    rig = contested(pod("vital", on="node-0", priority=99), pod("idle", on="node-0"), gpu_pod("urgent", priority=9))
    rig.end_call(outcome)
    assert not rig.called("evict") and rig.statuses("urgent")[0].reason == "Unschedulable"
    rig.wait(31)
    assert rig.asked == ["urgent"]


def test_a_gang_evicts_only_where_the_extender_agrees():
    rig = contested(*gang("train", 2, priority=9))
    rig.allow_evictions("node-1", "node-2")
    assert sorted(victim for victim, _ in rig.called("evict")) == ["low-1", "low-2"]

    rig = contested(*gang("train", 2, priority=9))
    rig.allow_evictions("node-1")
    assert not rig.called("evict") and rig.statuses("train-0")


def test_a_gang_whose_victims_are_all_refused_is_unschedulable_however_many_there_are():
    victims = [gpu_pod(f"low-{index}", on=f"node-{index}") for index in range(40)]
    rig = Extended(*gpu_nodes(40), *victims, *gang("train", 2, priority=9), preemptVerb="preempt")
    rig.allow_evictions()
    assert not rig.called("evict") and rig.statuses("train-0")[0].reason == "Unschedulable"


def test_a_gang_asks_once_it_is_complete_and_binds_only_when_every_member_is_accepted():
    rig = Extended(*gpu_nodes(3), member("train", 0, 2))
    assert not rig.questions
    rig.put(member("train", 1, 2))
    rig.reply()
    assert not rig.called("bind")
    rig.reply(refused=["node-0", "node-1", "node-2"])
    assert (
        not rig.called("bind") and "no licence. gang train: 1 of 2 members fit" in rig.statuses("train-0")[-1].message
    )
    rig.wait(31)
    rig.reply(refused=["node-0", "node-1"])
    rig.reply(refused=["node-0", "node-2"])
    assert dict(rig.called("bind")) == {"train-0": "node-2", "train-1": "node-1"}


def test_a_gang_reaches_its_minimum_without_a_member_that_is_refused():
    rig = Extended(*gpu_nodes(2), *gang("train", 3, minimum=2))
    rig.reply(refused=["node-0", "node-1"])
    rig.reply()
    rig.reply()
    assert dict(rig.called("bind")).keys() == {"train-1", "train-2"}


@pytest.mark.parametrize("is_refused_first", [False, True])
def test_a_gangs_kept_room_goes_only_to_the_older_pod_that_awaits_an_extender(is_refused_first):
    licence, patient = "example.com/licence", enabling(GangScheduling={"reserveAfterSec": 30})
    small = (gpu_pod(f"small-{i}", on=f"node-{i}") for i in range(2))
    older = pod("older", requests={GPU: "8", licence: "1"})
    managed = [{"name": licence, "ignoredByScheduler": True}]
    rig = Extended(*gpu_nodes(2), *small, older, profile=patient, managedResources=managed)
    rig.wait(5)
    rig.put(*gang("large", 2))
    rig.wait(40)
    rig.delete("small-0")
    assert rig.asked == ["older"]
    rig.put(gpu_pod("later"))
    if is_refused_first:
        rig.reply(refused=["node-0"])
        rig.wait(29)
        assert not rig.questions
        rig.wait(2)
        rig.put(gpu_pod("latest"))
    rig.reply()
    assert rig.called("bind") == [("older", "node-0")]


def test_a_half_bound_gang_whose_extender_hangs_holds_up_others_only_for_a_moment():
    members = member("train", 0, 2, on="node-0"), member("train", 1, 2)
    rig = Extended(*gpu_nodes(2), *members, pod("plain"), managedResources=[{"name": GPU}])
    assert rig.asked == ["train-1"] and not rig.node_of("plain")
    rig.wait(1.2)
    assert rig.node_of("plain")


@pytest.mark.parametrize("seed", range(25))
def test_whatever_happens_during_calls_pods_land_only_where_they_were_accepted_and_fit(seed):
    dice, accepted = random.Random(seed), {}
    rig = Extended(*gpu_nodes(4))

    def check():
        used = Counter(rig.node_of(name) for kind, name in rig.manifests if kind == "Pod")
        assert all(count <= 2 for name, count in used.items() if name)
        assert all(name in accepted[bound] for bound, name in rig.called("bind"))

    def reply(share_refused):
        question = rig.questions[position := dice.randrange(len(rig.questions))]
        refused = [name for name in question.about if dice.random() < share_refused]
        accepted[question.pod] = set(question.about) - set(refused)
        rig.reply(refused, position=position)

    for step in range(60):
        pods, roll = [name for kind, name in rig.manifests if kind == "Pod" and "pod" in name], dice.random()
        if roll < 0.2:
            rig.put(*(gang(f"gang{step}", 2, gpus=4) if roll < 0.05 else [gpu_pod(f"pod{step}", 4)]))
        elif roll < 0.3 and pods:
            rig.delete(dice.choice(pods))
        elif roll < 0.35:
            rig.put(*gpu_nodes(1, first=10 + step))
        elif roll < 0.5:
            rig.wait(dice.choice([0.2, 2]))
        elif rig.questions:
            reply(0.5)
        check()
    rig.put(*gpu_nodes(30, first=100))
    for _ in range(12):
        while rig.questions:
            reply(0)
        rig.wait(1)
    check()
    assert all(rig.node_of(name) for kind, name in rig.manifests if kind == "Pod")


def test_an_observer_advice_and_forecasts_call_no_extender_and_say_so():
    rig = Extended(node("a"), pod("web"), observe=True)
    rig.wait(11)
    assert not rig.questions and NOT_ASKED in rig.pods["web"].message

    managed = policy(extenders=[EXTENDER | {"managedResources": [{"name": GPU, "ignoredByScheduler": True}]}])
    assert advised(gpu_pod("train"), node("a"), policy=managed).notes == [NOT_ASKED]
    assert advised(pod("plain"), node("a"), policy=managed).notes == []
    predicted = forecast([node("a")], [deployment("web", 2, schedulerName="berth")], policy(extenders=[EXTENDER]))
    assert len(predicted.placed) == 2 and predicted.notes == [NOT_ASKED]


def test_a_policy_without_extenders_loads_none_of_their_code():
    program = """
import sys, scheduler_core.sources.kube.source
from tests.builders import node, pod
from tests.rig import Rig
assert Rig(node("a"), pod("web"), extender_api=sys.exit).node_of("web")
print([name for name in sys.modules if ".extenders." in name])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
