"""The resource claim controller: it makes claims from templates, and frees the devices of pods that have ended."""

from msgspec.structs import replace

from scheduler_core.objects.admission import ResourceQuota
from scheduler_core.objects.base import Object, OwnerReference
from scheduler_core.objects.devices import ResourceClaim, ResourceClaimMeta, ResourceClaimTemplate
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodResourceClaimStatus
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.simulation.admission.errors import Forbidden
from scheduler_core.simulation.api_server import ApiServer
from scheduler_core.simulation.world import WorkQueue


class ResourceClaimController:
    def __init__(self, server: ApiServer) -> None:
        self._server, self._world = server, server.world
        self._new_pods = WorkQueue(self._world, self._create_claims)
        self._refused: dict[str, dict[str, None]] = {}  # By namespace, the keys of pods whose claims a quota refused.
        self._world.watch(ResourceClaim, self._retry_refused)
        self._world.watch(ResourceQuota, self._retry_refused)
        self._world.watch(Pod, self._pod_changed)
        self._world.watch(ResourceClaimTemplate, self._template_changed)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and old is None and new.spec.resource_claims:
            self._new_pods.add(new.key)
        elif old and not old.finished and (new is None or new.finished):
            keys = [use.key for use in old.device_claims] if old.spec.resource_claims else []
            owned = self._world.owned_by(WorkloadRef.of(old), ResourceClaim)
            if keys := [*keys, *(claim.key for claim in owned)]:
                self._world.later(0, lambda: self._release(old, keys))

    def _template_changed(self, old: ResourceClaimTemplate | None, new: ResourceClaimTemplate | None) -> None:
        if new and old is None:
            self.look_at(self._world.in_namespace(new.namespace, Pod))

    def _retry_refused(self, old: Object | None, new: Object | None) -> None:
        if old and (new is None or isinstance(new, ResourceQuota)):
            for key in self._refused.pop(old.namespace, ()):
                self._new_pods.add(key)

    def look_at(self, pods: list[Pod]) -> None:
        for pod in pods:
            if pod.spec.resource_claims and pod.pending:
                self._new_pods.add(pod.key)

    def _create_claims(self, key: str) -> None:
        if (pod := self._world.get(Pod, key)) is None:
            return
        made = []
        for use in pod.device_claims:
            if not use.key and (template := self._world.get(ResourceClaimTemplate, use.template)):
                name = self._server.generate_name(f"{pod.name}-{use.alias}", ResourceClaim, pod.namespace)
                owner = OwnerReference("Pod", pod.name, "v1", pod.metadata.uid, controller=True)
                meta = ResourceClaimMeta(name=name, namespace=pod.namespace, owner_references=(owner,))
                try:
                    self._server.create(ResourceClaim(metadata=meta, spec=template.spec.spec))
                    made.append(PodResourceClaimStatus(use.alias, name))
                except Forbidden:
                    self._refused.setdefault(pod.namespace, {})[key] = None
        if made:
            statuses = (*pod.status.resource_claim_statuses, *made)
            self._world.put(replace(pod, status=replace(pod.status, resource_claim_statuses=statuses)))

    def _release(self, pod: Pod, keys: list[str]) -> None:
        for key in dict.fromkeys(keys):
            if (claim := self._world.get(ResourceClaim, key)) is None:
                continue
            if (released := claim.after_end_of(pod)) is None:
                self._world.delete(claim)
            elif released is not claim:
                self._world.put(released)
