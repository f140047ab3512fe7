"""Holds Berth's forecast of a change against the end that the real cluster came to.

An end is a dict: each workload's running, pending and missing pods, and under VERDICT what troubles the change added.
"""

import json
import re
from collections import Counter
from random import Random
from typing import NamedTuple

import msgspec

from scheduler_core.advice.what_if.forecasting import simulate
from scheduler_core.files.dump import parse_dump
from scheduler_core.objects.kinds import KINDS
from scheduler_core.policy.loading import load_policy
from tests.differential.changes import Change, random_change
from tests.differential.clusters import RandomCluster
from tests.differential.observed import has_condition, is_active, workloads_in

VERDICT = "verdict"
TIE_ORDERS = 12
NO_PODS = (0, 0, 0)


class Game(msgspec.Struct):
    """One change as the real cluster played it."""

    seed: int
    change: Change
    at: float
    before: list[dict]
    after: list[dict]
    ended: list[dict]  # The pods that were deleted on the way.
    output: str  # kubectl's.
    exit_status: int


class Comparison(NamedTuple):
    real: dict
    forecast: dict
    tied: set[str]  # The parts of the end that ties between nodes decide.

    @property
    def differences(self):
        parts = sorted((self.real.keys() | self.forecast.keys()) - self.tied)
        pairs = {part: (self.real.get(part, NO_PODS), self.forecast.get(part, NO_PODS)) for part in parts}
        return {part: f"really {real}, forecast {told}" for part, (real, told) in pairs.items() if real != told}


def play(player, seeds, clock):
    clusters = [RandomCluster(seed) for seed in seeds]
    changes = [random_change(cluster) for cluster in clusters]
    player.set_up(clusters)
    dumps, at = player.dumps(clusters), clock()
    clients = player.run(change.script for change in changes)
    return [
        Game(one.seed, change, at, before, after, [*player.ended[one.namespace].values()], client.output, status)
        for one, change, before, after, client in zip(
            clusters, changes, dumps, player.dumps(clusters), clients, strict=True
        )
        for status in [client.popen.returncode]
    ]


def compare(game):
    """What ties decide is found without a look at the real end: it is what differs among Berth's own forecasts."""
    forecast = forecast_end(game)
    others = [forecast_end(with_other_ties(game, Random(order))) for order in range(TIE_ORDERS)]
    tied = {part for other in others for part in other | forecast if other.get(part) != forecast.get(part)}
    return Comparison(real_end(game), forecast, tied)


def forecast_of(game):
    cluster = parse_dump([(json.dumps({"kind": "List", "items": game.before}).encode(), "dump")])
    cluster.kinds = {kind.__name__ for kind in KINDS}
    change = game.change
    manifest = change.manifest and parse_dump([(json.dumps(change.manifest).encode(), "manifest")], cluster.objects)
    return simulate(cluster, load_policy("default"), change.scenario, game.at, manifest)


def forecast_end(game):
    forecast = forecast_of(game)
    end = _counts(workloads_in(game.before))  # A workload that the forecast does not list is to stay as it is.
    end |= {f"{one.kind} {one.name}": (one.running, one.pending, one.missing) for one in forecast.workloads}
    end = {name: counts for name, counts in end.items() if counts != NO_PODS}
    assert len(forecast.pending) == sum(pending for _, pending, _ in end.values()), f"seed {game.seed}"
    return end | {VERDICT: sorted(map(str, forecast.adds))}


def real_end(game):
    before, after, applied = workloads_in(game.before), workloads_in(game.after), game.change.manifest
    rejected = bool(applied and game.exit_status)
    edited = f"{applied['kind']} {applied['metadata']['name']}" if applied and not rejected else None
    rolled = edited if edited in before and _has_pods_to_replace(game, edited) else None

    def adds(trouble):
        """Whether a workload has more of it than before. All that a new template runs into is new."""
        was = {name: trouble(name, one) for name, one in before.items() if name != rolled}
        return any(trouble(name, one) > was.get(name, 0) for name, one in after.items())

    def stalled(name, one):
        waits_for_predecessor = name.startswith("StatefulSet") and one.missing and not one.refused
        stalls = one.outdated or waits_for_predecessor or (name == rolled and not one.whole)
        return bool(stalls) * (1 + max(one.outdated, one.missing))

    troubles = {
        "blocked": bool(_to_evict(game, game.before) & _to_evict(game, game.after)),
        "lost": bool(before.keys() - after.keys()) or adds(lambda name, one: one.failed) or _lost_new_pod(game, after),
        "not-created": rejected or adds(lambda name, one: one.refused * (1 + one.missing)),
        "pending": any(one.pending > (before[name].pending if name in before else 0) for name, one in after.items()),
        "preempted": any(has_condition(pod, "DisruptionTarget", "PreemptionByScheduler") for pod in game.ended),
        "stalled": adds(stalled),
    }
    end = {name: counts for name, counts in _counts(after).items() if counts != NO_PODS}
    return end | {VERDICT: [trouble for trouble, present in troubles.items() if present]}


def mix_of(ends):
    return Counter(trouble for end in ends for trouble in end[VERDICT] or ["goes through"])


def _counts(workloads):
    return {name: (one.running, one.pending, one.missing) for name, one in workloads.items()}


def _has_pods_to_replace(game, name):
    """Whether the new template makes any of the pods from before the change outdated."""
    [new] = (obj for obj in game.after if f"{obj['kind']} {obj['metadata']['name']}" == name)
    return workloads_in([*game.before, new])[name].outdated > 0


def _lost_new_pod(game, after):
    bare = (pod for pod in game.ended if "ownerReferences" not in pod["metadata"])
    return any(f"Pod {pod['metadata']['name']}" not in after for pod in bare)


def _to_evict(game, objects):
    return {
        pod["metadata"]["uid"]
        for pod in objects
        if pod["kind"] == "Pod" and is_active(pod) and pod["spec"].get("nodeName") in game.change.scenario.drain
        if not any(owner["kind"] == "DaemonSet" for owner in pod["metadata"].get("ownerReferences", ()))
    }


def with_other_ties(game, random):
    """The same question with the nodes' names shuffled, and each workload's pods in the order of those names.

    Names and order decide nothing in Berth but ties: which of two equal nodes gets a pod, or gives one up.
    """
    names = [obj["metadata"]["name"] for obj in game.before if obj["kind"] == "Node"]
    new_name = dict(zip(names, random.sample(names, len(names)), strict=True))
    text = re.sub("|".join(names), lambda found: new_name[found[0]], msgspec.json.encode(game).decode())
    other = msgspec.json.decode(text, type=Game)
    other.before.sort(key=_place_in_dump)
    return other


def _place_in_dump(obj):
    if obj["kind"] == "Pod":
        return "Pod", obj["metadata"]["labels"]["app"], obj["spec"].get("nodeName", "")
    return obj["kind"], obj["metadata"]["name"]
