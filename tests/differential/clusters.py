"""Small seeded clusters, many of which can share one control plane without meeting.

Each has a namespace, and nodes with a label and a taint that only its own pods select and tolerate. All that they
share is `CLASSES`, which no case may change.
"""

from random import Random

OWNER = "berth.test/cluster"  # The label and the taint of a cluster's nodes. Its value is the namespace.
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
PROVISIONER = "disks.berth.test"
API_VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet"), "apps/v1"),
    "Job": "batch/v1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "StorageClass": "storage.k8s.io/v1",
}


def manifest(kind, name, metadata=None, **fields):
    metadata = {"name": name} | (metadata or {})
    return {"apiVersion": API_VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


CLASSES = [
    manifest("PriorityClass", "high", value=1000),
    manifest("PriorityClass", "highest", value=2000),
    manifest("PriorityClass", "patient", value=1500, preemptionPolicy="Never"),
    manifest(
        "StorageClass",
        "zonal",
        {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        provisioner=PROVISIONER,
        volumeBindingMode="WaitForFirstConsumer",
    ),
]
DEPLOYMENT_STRATEGIES = [
    {},
    {"type": "Recreate"},
    *(
        {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
        for surge, unavailable in ((1, 0), (0, 1), (1, 1), ("100%", 0), ("50%", "50%"))
    ),
]
STATEFUL_SET_STRATEGIES = [{}, {}, {}, {"type": "OnDelete"}, {"rollingUpdate": {"partition": 1}}]
DAEMON_SET_STRATEGIES = [
    {},
    {"type": "OnDelete"},
    {"rollingUpdate": {"maxUnavailable": 2}},
    {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
]
BUDGETS = [
    *({"minAvailable": least} for least in (1, 2, "50%", "100%")),
    *({"maxUnavailable": most} for most in (0, 1, 1, "34%")),
]


def template_of(workload):
    """A bare pod is its own template."""
    return workload["spec"].get("template", workload)


class RandomCluster:
    """`nodes`, `rules` (quotas, LimitRanges and budgets) and `workloads` are manifests. Edit them before the set-up.

    The methods draw further objects, and add them to nothing.
    """

    def __init__(self, seed, prefix="seed"):
        self.seed, self.namespace, self.random = seed, f"{prefix}-{seed}", Random(seed)
        random = self.random
        self.nodes = [self.node(name) for name in "abcd"[: random.randint(2, 4)]]
        self.workloads = [self.workload(f"app-{number}") for number in range(random.randint(2, 4))]
        self.rules = [
            self.budget(f"budget-{number}", workload)
            for number, workload in enumerate(self.workloads)
            if workload["kind"] != "DaemonSet" and self.chance(0.4)
        ]
        if self.chance(0.06):
            self.rules.append(self.namespaced("PodDisruptionBudget", "all", {"selector": {}, "maxUnavailable": 1}))
        if self.chance(0.3):
            self.rules.append(self.limit_range())
        if self.chance(0.35):
            self.rules.append(self.quota())

    def chance(self, probability):
        return self.random.random() < probability

    def namespaced(self, kind, name, spec):
        return manifest(kind, name, {"namespace": self.namespace}, spec=spec)

    def node(self, letter):
        name, choice = f"{self.namespace}-{letter}", self.random.choice
        labels = {OWNER: self.namespace, HOSTNAME: name, ZONE: f"{self.namespace}-zone-{choice('12')}"}
        labels["disk"] = choice(("ssd", "ssd", "hdd"))
        taints = [{"key": OWNER, "value": self.namespace, "effect": "NoSchedule"}]
        if letter != "a" and self.chance(0.2):
            taints.append({"key": "dedicated", "effect": choice(("NoSchedule", "NoExecute", "PreferNoSchedule"))})
        room = {"cpu": choice(("2", "2500m", "3", "4")), "memory": choice(("6Gi", "8Gi", "12Gi")), "pods": "20"}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        return manifest("Node", name, {"labels": labels}, spec={"taints": taints}, status=status)

    def workload(self, name, kind=None):
        choice = self.random.choice
        kind = kind or choice(["Deployment"] * 5 + ["StatefulSet"] * 3 + ["DaemonSet", "Job", "Pod"] * 2)
        template = self.template(name, kind)
        if kind == "Pod":
            return manifest(kind, name, template["metadata"] | {"namespace": self.namespace}, spec=template["spec"])
        spec = {"template": template}
        if kind != "Job":
            spec["selector"] = {"matchLabels": {"app": name}}
        if kind == "Deployment":
            spec |= {"replicas": self.random.randint(1, 4), "strategy": choice(DEPLOYMENT_STRATEGIES)}
        elif kind == "DaemonSet":
            spec["updateStrategy"] = choice(DAEMON_SET_STRATEGIES)
        elif kind == "StatefulSet":
            spec |= self._stateful_set_fields()
        else:
            template["spec"]["restartPolicy"] = "Never"
            spec |= self._job_fields()
        return self.namespaced(kind, name, spec)

    def template(self, name, kind):
        """Its `version` label tells the pods of an old template from those of a new one."""
        choice, own = self.random.choice, {"matchLabels": {"app": name}}
        container = {"name": "main", "image": "app:1", "resources": self.resources(small=kind == "DaemonSet")}
        spec = {
            "containers": [container],
            "nodeSelector": {OWNER: self.namespace} | ({"disk": "ssd"} if self.chance(0.1) else {}),
            "tolerations": [{"key": OWNER, "value": self.namespace}],
        }
        if self.chance(0.3):
            spec["tolerations"].append({"key": "dedicated", "operator": "Exists"})
        if self.chance(0.4):
            spec["priorityClassName"] = choice(("high", "high", "highest", "patient"))
        if self.chance(0.12):
            container["ports"] = [{"containerPort": 80, "hostPort": choice((80, 443))}]
        if kind != "DaemonSet" and self.chance(0.18):
            avoided = own if self.chance(0.8) else {"matchLabels": {"app": "app-0"}}
            term = {"labelSelector": avoided, "topologyKey": choice((HOSTNAME, HOSTNAME, ZONE))}
            spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        if kind != "DaemonSet" and self.chance(0.2):
            rule = {"labelSelector": own, "maxSkew": 1, "topologyKey": choice((HOSTNAME, ZONE))}
            rule["whenUnsatisfiable"] = choice(("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"))
            spec["topologySpreadConstraints"] = [rule]
        return {"metadata": {"labels": {"app": name, "version": "1"}}, "spec": spec}

    def resources(self, small=False):
        if self.chance(0.1):
            return {}  # A LimitRange fills these in, and a quota refuses the pod without them.
        cpu = self.random.choice((100, 250, 500) if small else (300, 500, 700, 1000, 1200, 1600))
        amounts = {"cpu": f"{cpu}m", "memory": self.random.choice(("256Mi", "1Gi", "2Gi"))}
        return {self.random.choice(("requests", "requests", "limits")): amounts}

    def budget(self, name, workload):
        selector = {"matchLabels": {"app": workload["metadata"]["name"]}}
        return self.namespaced("PodDisruptionBudget", name, {"selector": selector} | self.random.choice(BUDGETS))

    def limit_range(self):
        limit = self.random.choice(
            [
                {"defaultRequest": {"cpu": "800m", "memory": "512Mi"}},
                {"default": {"cpu": "1200m", "memory": "2Gi"}},
                {"max": {"cpu": "1500m"}, "defaultRequest": {"cpu": "400m"}},
                {"min": {"cpu": "250m"}},
                {"default": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "4"}},
            ]
        )
        return self.namespaced("LimitRange", "limits", {"limits": [{"type": "Container"} | limit]})

    def quota(self):
        """Near what the workloads use, so that a change often runs into it."""
        pods, cpu, spare = 0, 0, self.random.randint(0, 2)
        for workload in self.workloads:
            spec, resources = workload["spec"], template_of(workload)["spec"]["containers"][0]["resources"]
            size = len(self.nodes) if workload["kind"] == "DaemonSet" else spec.get("replicas", 1)
            size = spec.get("parallelism", size)
            pods += size
            cpu += size * sum(int(amounts["cpu"].removesuffix("m")) for amounts in resources.values())
        hard = self.random.choice(
            [
                {"pods": str(pods + spare)},
                {"requests.cpu": f"{cpu + 700 * spare}m"},
                {"pods": str(pods + spare + 2), "persistentvolumeclaims": "3"},
            ]
        )
        return self.namespaced("ResourceQuota", "quota", {"hard": hard})

    def _stateful_set_fields(self):
        fields = {
            "replicas": self.random.randint(1, 3),
            "podManagementPolicy": self.random.choice(("OrderedReady", "OrderedReady", "Parallel")),
            "updateStrategy": self.random.choice(STATEFUL_SET_STRATEGIES),
        }
        if self.chance(0.15):
            fields["ordinals"] = {"start": 3}
        if self.chance(0.6):
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            fields["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
        return fields

    def _job_fields(self):
        fields = {"parallelism": self.random.randint(1, 2), "backoffLimit": self.random.choice((0, 0, 0, 1, 6))}
        if self.chance(0.3):
            fields |= {"completionMode": "Indexed", "completions": 4}
        if self.chance(0.2):
            rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
            fields["podFailurePolicy"] = {"rules": [rule]}
        if self.chance(0.08):
            fields["suspend"] = True
        return fields
