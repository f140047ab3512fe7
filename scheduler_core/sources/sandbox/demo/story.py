"""What happens in the demo, and when. Each minute ends with the cluster as it began, so it can go on for ever."""

from collections import Counter
from functools import partial

from msgspec.structs import replace

from scheduler_core.objects.node import ZONE, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import CronJob, Deployment
from scheduler_core.simulation.admission.defaults import with_containers
from scheduler_core.simulation.kubernetes import Kubernetes
from scheduler_core.sources.sandbox.demo.fleet import GPU, Fleet

ACT_SECONDS = 60
_ROLLING = ("storefront", "checkout", "catalog", "cart")


class Story:
    def __init__(self, kubernetes: Kubernetes, fleet: Fleet) -> None:
        self._kubernetes, self._world, self._fleet = kubernetes, kubernetes.world, fleet
        self._acts = self._releases = 0

    def begin(self) -> None:
        self._world.later(0, self._act)
        self._world.advance()

    def _act(self) -> None:
        self._acts += 1
        for second, scene in (
            (3, self._release),
            (4, self._reclaim_spot_node),
            (7, self._restart_gpu_kubelet),
            (10, self._lose_contact),
            (12, partial(self._run_once, "speech/pretrain", seconds=30)),
            (16, partial(self._run_once, "payments/settlement", seconds=20)),
            (33, self._release),
            (ACT_SECONDS, self._act),
        ):
            self._world.later(second, scene)

    def _release(self) -> None:
        """Gives the next Deployment a new image."""
        name, self._releases = _ROLLING[self._releases % len(_ROLLING)], self._releases + 1
        if deployment := self._world.get(Deployment, f"shop/{name}"):
            template, image = deployment.spec.template, f"registry.example/{name}:2.{self._releases}"
            template = replace(template, spec=with_containers(template.spec, lambda one: replace(one, image=image)))
            self._kubernetes.apply(replace(deployment, spec=replace(deployment.spec, template=template)))

    def _run_once(self, key: str, seconds: float) -> None:
        cron_job = self._world.get(CronJob, key)
        if job := cron_job and self._kubernetes.controllers.run_now(cron_job):
            self._world.later(seconds, partial(self._kubernetes.server.delete, job))

    def _reclaim_spot_node(self) -> None:
        """Its pods outlive it for a moment. Its replacement takes a few seconds to report."""
        node = self._fleet.in_pool("spot")[0]
        self._world.delete(node)
        self._world.later(9, partial(self._replace, node))

    def _replace(self, gone: Node) -> None:
        node = self._fleet.join("spot", gone.labels[ZONE])
        self._world.later(4, partial(self._fleet.report_ready, node))

    def _restart_gpu_kubelet(self) -> None:
        """On the node with the one spare GPU, so that the job which wants it has to wait for the recovery."""
        used = Counter(pod.spec.node_name for pod in self._world.all(Pod) if GPU in pod.requests)
        node = min(self._fleet.in_pool("gpu"), key=lambda node: used[node.name])
        self._fleet.lose_gpus(node)
        self._world.later(2, partial(self._run_once, "ml/finetune", seconds=40))
        self._world.later(16, partial(self._fleet.report_ready, node))

    def _lose_contact(self) -> None:
        nodes = self._fleet.in_pool("general")
        node = nodes[self._acts % len(nodes)]
        self._fleet.fall_silent(node)
        self._world.later(5, partial(self._fleet.taint_unreachable, node))
        self._world.later(35, partial(self._fleet.report_ready, node))
