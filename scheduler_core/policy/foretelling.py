"""kube-scheduler's own configuration, given to a Berth that only foretells that scheduler.

The defaults of a few plugins suit a Berth that binds: it heeds the gangs of other projects, for one, and keeps room for
them. kube-scheduler does neither.
"""

import json

from scheduler_core.objects.pod_parts import DEFAULT_SCHEDULER
from scheduler_core.plugins.gangs.plugin import GangScheduling
from scheduler_core.plugins.registry import STOCK
from scheduler_core.plugins.unsupported_fields import UnsupportedFields
from scheduler_core.policy.loading import Policy, parse_policy
from scheduler_core.policy.policy import LIKE_KUBE_SCHEDULER

_IMPLIED = {*STOCK, GangScheduling.name, UnsupportedFields.name}


def foretelling(policy: Policy) -> Policy:
    """A policy that kube-scheduler would refuse was written for Berth, and stays as it is."""
    plugins = {name for profile in policy.profiles.values() for name in profile.plugins}
    configs = policy.document.get("profiles") or [{}]
    configured = {entry["name"] for config in configs for entry in config.get("pluginConfig") or ()}
    if DEFAULT_SCHEDULER not in policy.profiles or plugins - _IMPLIED or GangScheduling.name in configured:
        return policy
    configs = json.loads(json.dumps(configs))  # Unlike deepcopy, this parts what a YAML alias shares.
    for config in configs:
        given = {entry["name"]: entry.get("args") or {} for entry in config.get("pluginConfig") or ()}
        given |= {name: args | given.get(name, {}) for name, args in LIKE_KUBE_SCHEDULER.items()}
        config["pluginConfig"] = [{"name": name, "args": args} for name, args in given.items()]
    return parse_policy(policy.document | {"profiles": configs})
