"""The demo: a shop's cluster in which, every minute, each thing happens that Berth was built to show."""

import time
from copy import deepcopy
from importlib.resources import files
from typing import Any

from scheduler_core.engine.ports import Clock
from scheduler_core.files.dump import parse_dump
from scheduler_core.policy.loading import read_policy
from scheduler_core.sources.sandbox.demo.fleet import GPU, Fleet
from scheduler_core.sources.sandbox.demo.story import Story
from scheduler_core.sources.sandbox.source import SandboxSource

# The usual values suit a cluster a hundred times this size, and a viewer with a quarter of an hour to spare.
_IMPATIENT_ARGS = {
    "NodeHealth": {"forgetAfterSec": 15, "outOfSyncGraceSec": 60},
    "StatusRateLimit": {"enable": True, "minPodNum": 50, "minIntervalSec": 25},
}
_MANIFESTS = ("platform.yaml", "running.yaml", "stuck.yaml", "training.yaml", "devices.yaml")
_QUEUES = [
    {"name": "research", "limit": {GPU: 16}},
    {"name": "vision", "parent": "research", "namespaces": ["vision"], "guarantee": {GPU: 8}, "limit": {GPU: 14}},
    {"name": "speech", "parent": "research", "namespaces": ["speech"], "guarantee": {GPU: 8}},
]


def demo_source(clock: Clock = time.time) -> SandboxSource:
    dump = parse_dump((files(__name__).joinpath(name).read_bytes(), name) for name in _MANIFESTS)
    source = SandboxSource((), clock)
    fleet = Fleet(source.kubernetes.server)
    for obj in dump.objects:
        source.kubernetes.server.create(obj)
    Story(source.kubernetes, fleet).begin()
    return source


def demo_policy() -> dict[str, Any]:
    """The default preset, with queues, and thresholds and timeouts that a small cluster reaches while one watches."""
    document: dict[str, Any] = read_policy("default")
    for profile in document["profiles"]:
        kept = [config for config in profile.get("pluginConfig", []) if config["name"] not in _IMPATIENT_ARGS]
        profile["pluginConfig"] = kept + [{"name": name, "args": dict(args)} for name, args in _IMPATIENT_ARGS.items()]
        profile["plugins"]["multiPoint"]["enabled"].append({"name": "Queues"})
        profile["pluginConfig"].append({"name": "Queues", "args": {"queues": deepcopy(_QUEUES)}})
    return document
