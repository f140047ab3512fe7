"""Small, crowded, seeded clusters in which every rule comes into play, and the events that change them."""

import random

from scheduler_core.objects.affinity import PREFERRED, REQUIRED
from scheduler_core.objects.node import HOSTNAME, REGION, ZONE
from tests import builders as build
from tests import storage_builders as storage

NODE_NAMES = [f"n{index}" for index in range(7)]
APPS = ["shop", "search", "queue"]
ZONES = ["north", "south", "east"]
CLAIMS = ["c0", "c1", "c2", "c3"]

# Without a grace period, since a cluster built afresh cannot know how long a node has been out of sync.
EVERY_RULE = build.policy(
    build.enabling(
        NodeHealth={"outOfSyncGraceSec": 0, "forgetAfterSec": 20},
        ServiceSpreading={},
        ServiceAntiAffinity={"label": ZONE},
        ServiceAffinity={"affinityLabels": [REGION]},
        NodeLabel={"presentLabelsPreference": ["cores"]},
    )
)


class RandomCluster:
    """Its methods return manifests. Pods are named in sequence, and all else from a small set, so that names recur."""

    def __init__(self, seed, scheduler_name="berth"):
        self.dice = random.Random(seed)
        self._scheduler_name = scheduler_name
        self._pods_made = 0

    def manifests(self, placed=12, pending=6):
        made = [self.namespace("default"), self.namespace("other")]
        made += [self.node(name) for name in NODE_NAMES[: self.dice.randint(2, len(NODE_NAMES))]]
        made += [self.service(app) for app in APPS if self._chance(0.5)]
        made += [obj for name in CLAIMS for obj in self.claim(name)]
        made += [storage.csi_node(name, limit=self.dice.randint(1, 2)) for name in NODE_NAMES[::2]]
        made += [self.pod(on=self.dice.choice(NODE_NAMES)) for _ in range(placed)]
        return made + [self.pod() for _ in range(pending)]

    def namespace(self, name):
        return build.manifest("Namespace", name, labels={"tier": self.dice.choice(["gold", "iron"])})

    def service(self, app):
        return build.service(app, {"app": app} | ({"track": "stable"} if self._chance(0.2) else {}))

    def node(self, name):
        pick, labels = self.dice.choice, {}
        if self._chance(0.85):
            labels[ZONE] = pick(ZONES)
            labels[REGION] = "far" if labels[ZONE] == "east" else "near"
        if self._chance(0.6):
            labels["cores"] = pick(["2", "8", "64"])
        taint = {"key": pick(["team", "spot"]), "value": "x", "effect": pick(["NoSchedule", "PreferNoSchedule"])}
        return build.node(
            name,
            labels,
            ready=pick(["True"] * 9 + ["False", "Unknown", None]),
            allocatable={"cpu": pick(["2", "4", "6"]), "pods": pick(["3", "20"]), build.GPU: pick(["0", "0", "2"])},
            images=[{"names": ["app:1"], "sizeBytes": pick([200, 900]) << 20}] if self._chance(0.3) else [],
            taints=[taint] if self._chance(0.25) else [],
            unschedulable=self._chance(0.1),
        )

    def claim(self, name):
        """A bound claim and its volume."""
        mode = "ReadWriteOncePod" if self._chance(0.3) else "ReadWriteOnce"
        zone = self.dice.choice(ZONES) if self._chance(0.5) else None
        return [storage.volume(name, zone=zone, claim=name, mode=mode), storage.claim(name, volume=name, mode=mode)]

    def pod(self, on=None):
        pick = self.dice.choice
        self._pods_made += 1
        labels = {"app": pick(APPS), "track": pick(["stable", "canary"])}
        requests = {"cpu": pick(["100m", "500m", "1"] if on else ["100m", "1", "1500m", "3", "5"]), "memory": "1Gi"}
        if self._chance(0.12):
            requests[build.GPU] = "1"
        ports = [{"containerPort": 80, "hostPort": 80, "hostIP": pick(["", "10.0.0.1"])}] if self._chance(0.15) else []
        spec = {
            "schedulerName": self._scheduler_name,
            "priority": pick([0, 0, 0, 10, 20]),
            "containers": [build.container(requests, ports=ports)],
            "affinity": self._affinity(),
            "nodeSelector": {ZONE: pick(ZONES)} if self._chance(0.12) else {},
            "tolerations": [{"key": pick(["team", ""]), "operator": "Exists"}] if self._chance(0.25) else [],
            "topologySpreadConstraints": [self._spread(labels["app"])] if self._chance(0.25) else [],
        }
        namespace = "other" if self._chance(0.2) else "default"
        if namespace == "default" and self._chance(0.2):
            spec["volumes"] = storage.mounts(pick(CLAIMS))
        meta = {"namespace": namespace, "uid": f"uid-{self._pods_made}"}
        return build.pod(f"p{self._pods_made}", labels, on=on, meta=meta, **spec)

    def _affinity(self):
        pick, affinity = self.dice.choice, {}
        if self._chance(0.25):
            terms = [
                {"matchExpressions": [build.requirement(ZONE, pick(["In", "NotIn"]), pick(ZONES))]},
                {"matchExpressions": [build.requirement("cores", pick(["Gt", "Lt"]), "4")]},
                build.named(pick(NODE_NAMES), pick(["In", "NotIn"])),
            ]
            affinity |= build.node_affinity(*self.dice.sample(terms, pick([1, 2])), preferred=[(7, pick(terms))])
        for kind in ("podAffinity", "podAntiAffinity"):
            if self._chance(0.12):
                affinity[kind] = {REQUIRED: [self._pod_term()]}
            elif self._chance(0.1):
                affinity[kind] = {PREFERRED: [{"weight": 30, "podAffinityTerm": self._pod_term()}]}
        return affinity

    def _pod_term(self):
        wider = {"namespaceSelector": {"matchLabels": {"tier": "gold"}}} if self._chance(0.25) else {}
        return build.pod_term({"app": self.dice.choice(APPS)}, self.dice.choice([HOSTNAME, ZONE]), **wider)

    def _spread(self, app):
        pick = self.dice.choice
        return build.spread(
            {"app": app}, pick([HOSTNAME, ZONE]), hard=self._chance(0.7), nodeTaintsPolicy=pick(["Honor", "Ignore"])
        )

    def _chance(self, probability):
        return self.dice.random() < probability
