"""What happens in the demo, and when. Each minute ends with the cluster as it began, so it can go on for ever."""

from collections import Counter
from functools import partial

from scheduler_core.objects.node import ZONE, Node
from scheduler_core.objects.pod import Pod
from scheduler_core.sources.sandbox.demo.controllers import DemoControllers
from scheduler_core.sources.sandbox.demo.fleet import GPU, Fleet
from scheduler_core.sources.sandbox.world import World

ACT_SECONDS = 60
_ROLLING = ("storefront", "checkout", "catalog", "cart")


class Story:
    def __init__(self, world: World, fleet: Fleet, controllers: DemoControllers) -> None:
        self._world, self._fleet, self._controllers = world, fleet, controllers
        self._acts = self._releases = 0

    def begin(self) -> None:
        self._tick()
        self._world.later(0, self._act)

    def _tick(self) -> None:
        self._controllers.reconcile()
        self._world.later(1, self._tick)

    def _act(self) -> None:
        self._acts += 1
        for second, scene in (
            (3, self._release),
            (4, self._reclaim_spot_node),
            (7, self._restart_gpu_kubelet),
            (10, self._lose_contact),
            (16, partial(self._controllers.run_once, "settlement", seconds=20)),
            (33, self._release),
            (ACT_SECONDS, self._act),
        ):
            self._world.later(second, scene)

    def _release(self) -> None:
        self._releases += 1
        self._controllers.release(_ROLLING[(self._releases - 1) % len(_ROLLING)], f"2.{self._releases}")

    def _reclaim_spot_node(self) -> None:
        """Its pods outlive it for a moment. Its replacement takes a few seconds to report."""
        node = self._fleet.in_pool("spot")[0]
        self._world.delete(node)
        self._world.later(4, partial(self._collect_pods, node))
        self._world.later(9, partial(self._replace, node))

    def _collect_pods(self, node: Node) -> None:
        for pod in self._world.all(Pod):
            if pod.spec.node_name == node.name or (pod.is_node_agent and pod.name.endswith(node.name)):
                self._world.delete(pod)

    def _replace(self, gone: Node) -> None:
        node = self._fleet.join("spot", gone.labels[ZONE])
        self._world.later(4, partial(self._fleet.report_ready, node))

    def _restart_gpu_kubelet(self) -> None:
        """On the node with the one spare GPU, so that the job which wants it has to wait for the recovery."""
        used = Counter(pod.spec.node_name for pod in self._world.all(Pod) if GPU in pod.requests)
        node = min(self._fleet.in_pool("gpu"), key=lambda node: used[node.name])
        self._fleet.lose_gpus(node)
        self._world.later(2, partial(self._controllers.run_once, "finetune", seconds=40))
        self._world.later(16, partial(self._fleet.report_ready, node))

    def _lose_contact(self) -> None:
        nodes = self._fleet.in_pool("general")
        node = nodes[self._acts % len(nodes)]
        self._fleet.fall_silent(node)
        self._world.later(5, partial(self._fleet.taint_unreachable, node))
        self._world.later(35, partial(self._fleet.report_ready, node))
