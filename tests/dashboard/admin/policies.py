"""Valid policies written in all the ways that a file may be, from a seed."""

import random

from scheduler_core.plugins.registry import PLUGINS
from tests.builders import named, node_affinity, policy, requirement

# Label keys and values that YAML would take for something else.
ODD = ["zone", "example.com/rack", "no", "y", "null", "1.5e3", "010", "0x1F", "1_000", "2026-01-01"]


def random_policy(seed):
    dice = random.Random(seed)
    settings = {
        "clientConnection": {"qps": dice.choice([50, 0.1 + 0.2, 20.0, -1]), "kubeconfig": "/etc/ünï: #code"},
        "leaderElection": {"leaseDuration": "1m30s", "resourceLock": "leases", "leaderElect": True},
        "podMaxBackoffSeconds": 30,
        "parallelism": 4,
        "extenders": [],
        "enableProfiling": None,
    }
    return policy(
        *(random_profile(dice, f"p{n}") for n in range(dice.randint(1, 2))), **dict(_some(dice, settings.items()))
    )


def random_profile(dice, name):
    plugins = {"multiPoint": _plugin_set(dice, list(PLUGINS))}
    for point in _some(dice, ["preFilter", "filter", "postFilter", "preScore", "score", "reserve"]):
        plugins[point] = _plugin_set(dice, [name for name, plugin in PLUGINS.items() if point in plugin.points])
    plugins |= {"queueSort": {"enabled": [{"name": "PrioritySort"}]}, "bind": {"enabled": [{"name": "DefaultBinder"}]}}
    needed = {"ServiceAntiAffinity": {"label": dice.choice(ODD)}, "ServiceAffinity": {"affinityLabels": ODD[2:5]}}
    configs = [{"name": name, "args": args} for name, args in [*needed.items(), *_some(dice, _arguments(dice).items())]]
    return {"schedulerName": name, "percentageOfNodesToScore": 50, "plugins": plugins, "pluginConfig": configs}


def _plugin_set(dice, names):
    return {
        "disabled": [{"name": name} for name in _some(dice, [*names, "*", "SelectorSpread"], 0.25)] or None,
        "enabled": [
            {"name": name} | dice.choice([{}, {"weight": 0}, {"weight": 7}]) for name in _some(dice, names, 0.3)
        ],
    }


def _arguments(dice):
    curve = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]}
    resources = [{"name": "cpu"}, {"name": "nvidia.com/gpu", "weight": 5}]
    strategy = {"type": "RequestedToCapacityRatio", "resources": resources, "requestedToCapacityRatio": curve}
    affinity = node_affinity({"matchExpressions": [requirement("pool", "In", *ODD)]}, preferred=[(3, named("a"))])
    constraint = {"maxSkew": 2, "topologyKey": dice.choice(ODD), "whenUnsatisfiable": "ScheduleAnyway"}
    return {
        "NodeResourcesFit": {"kind": "NodeResourcesFitArgs", "scoringStrategy": strategy, "ignoredResources": ["a, b"]},
        "NodeAffinity": {"addedAffinity": affinity["nodeAffinity"]},
        "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": [constraint]},
        "NodeLabel": {"presentLabels": _some(dice, ODD), "absentLabels": None},
        "NodeHealth": {"forgetAfterSec": 0},
        "StatusRateLimit": {"enable": False, "minPodNum": dice.randrange(20000)},
        "DefaultPreemption": {},
        "VolumeBinding": None,
    }


def _some(dice, items, share=0.6):
    chosen = [item for item in items if dice.random() < share]
    dice.shuffle(chosen)
    return chosen
