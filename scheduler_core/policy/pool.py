"""Keeps every profile to a pool of nodes, whatever a policy says.

Two schedulers on the same nodes can give the same room twice. Whoever deploys Berth therefore decides which nodes are
Berth's, and no revision made in the admin can widen that.
"""

import json
from typing import Any

from scheduler_core.objects.base import Labels
from scheduler_core.plugins.node_affinity import NodeAffinity
from scheduler_core.policy.errors import PolicyError
from scheduler_core.policy.loading import Policy, parse_policy

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def confined_to(pool: Labels, policy: Policy) -> Policy:
    """The policy with the pool's labels in each profile's added node affinity. The same object if it has them all."""
    if not pool:
        return policy
    document = json.loads(json.dumps(policy.document))  # Unlike deepcopy, this parts what a YAML alias shares.
    document["profiles"] = document.get("profiles") or [{}]
    for config, profile in zip(document["profiles"], policy.profiles.values(), strict=True):
        if not profile.at("filter", NodeAffinity):
            filters = _child(_child(config, "plugins", {}), "filter", {})
            _child(filters, "enabled", []).append({"name": NodeAffinity.name})
        _require(pool, _node_affinity_args(config))
    return policy if document == policy.document else parse_policy(document)


def check_keeps_filter(pool: Labels, policy: Policy) -> None:
    """`confined_to` would enable the filter again, so a policy that disables it would not run as it reads."""
    for index, profile in enumerate(policy.profiles.values()):
        if pool and not profile.at("filter", NodeAffinity):
            problem = f"the NodeAffinity filter must stay enabled: it keeps Berth to the nodes with {spelled(pool)}"
            raise PolicyError(f"profiles[{index}].plugins", problem)


def spelled(pool: Labels) -> str:
    return ", ".join(f"{key}={value}" for key, value in pool.items())


def _node_affinity_args(profile: dict[str, Any]) -> Any:
    entries = _child(profile, "pluginConfig", [])
    if not (entry := next((each for each in entries if each["name"] == NodeAffinity.name), None)):
        entries.append(entry := {"name": NodeAffinity.name})
    return _child(entry, "args", {})


def _require(pool: Labels, args: dict[str, Any]) -> None:
    wanted = [{"key": key, "operator": "In", "values": [value]} for key, value in pool.items()]
    selector = _child(
        _child(args, "addedAffinity", {}), REQUIRED, {"nodeSelectorTerms": [{"matchExpressions": wanted}]}
    )
    # A node may match any one term, so each needs the labels. An empty term matches no node, and stays so.
    for term in selector.get("nodeSelectorTerms") or ():
        if term.get("matchExpressions") or term.get("matchFields"):
            expressions = _child(term, "matchExpressions", [])
            expressions += [each for each in wanted if each not in expressions]


def _child(parent: dict[str, Any], key: str, default: Any) -> Any:
    """As `setdefault`, but a null counts as absent too."""
    if parent.get(key) is None:
        parent[key] = default
    return parent[key]
