"""Which Services and controller a pod belongs to."""

from functools import lru_cache

from scheduler_core.cluster.lru import LruCache
from scheduler_core.cluster.selector_index import NOT_TERMINATING, SelectorIndex, in_namespaces, selector_labels
from scheduler_core.cluster.store import Store
from scheduler_core.objects.base import Labels, Object
from scheduler_core.objects.groups import Namespace, Service
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import EVERYTHING, Selector, compile_selector
from scheduler_core.objects.workloads import ReplicaSet, ReplicationController, StatefulSet

PodOwner = ReplicationController | ReplicaSet | StatefulSet

_CONTROLLERS: dict[tuple[str, str], type[PodOwner]] = {
    (kind.api_version, kind.__name__): kind for kind in (ReplicationController, ReplicaSet, StatefulSet)
}


@lru_cache(maxsize=4096)
def live_pods(namespace: str, selector: Selector) -> Selector:
    """Those of one namespace that are not being deleted, which are the ones that spreading counts."""
    return selector & in_namespaces(namespace) & NOT_TERMINATING


def members_of(service: Service) -> Selector:
    return Selector.of(service.spec.selector) & in_namespaces(service.namespace)


def can_matter(old: Object | None, new: Object | None) -> bool:
    """Whether a change to an object can alter a verdict. A ReplicaSet's status, which changes often, cannot."""
    if isinstance(old, Service | PodOwner) and isinstance(new, Service | PodOwner):
        return old.spec.selector != new.spec.selector
    if isinstance(old, Namespace) and isinstance(new, Namespace):
        return old.labels != new.labels
    return True


class Groups:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._service_keys: SelectorIndex[str] = SelectorIndex()
        self._default_selectors = LruCache(1024)

    def update(self, old: Object | None, new: Object | None) -> None:
        if isinstance(old or new, Service | PodOwner) and can_matter(old, new):
            self._default_selectors.clear()
        if isinstance(old, Service):
            self._service_keys.discard(old.key)
        if isinstance(new, Service) and new.spec.selector:
            self._service_keys.add(new.key, members_of(new))

    def services_of(self, pod: Pod) -> list[Service]:
        if not self._service_keys:
            return []
        return [self._store[Service][key] for key in sorted(self._service_keys.matching(selector_labels(pod)))]

    def service_selector(self, pod: Pod) -> Selector:
        """What all of the pod's Services select. It has no requirements if there is no Service."""
        merged: Labels = {}
        for service in self.services_of(pod):
            merged |= service.spec.selector
        return Selector.of(merged) if merged else EVERYTHING

    def default_selector(self, pod: Pod) -> Selector:
        """The pods that default topology constraints spread this one from: those of its Services and controller."""
        meta = pod.metadata
        key = meta.namespace, meta.owner_references, *meta.labels.items()
        return self._default_selectors.get(key, lambda: self._default_selector(pod))

    def _default_selector(self, pod: Pod) -> Selector:
        selector, owner = self.service_selector(pod), pod.controller
        if owner is None or (kind := _CONTROLLERS.get((owner.api_version, owner.kind))) is None:
            return selector
        match self._store[kind].get(f"{pod.namespace}/{owner.name}"):
            case ReplicationController(spec=spec):
                return selector & Selector.of(spec.selector)
            case ReplicaSet(spec=spec) | StatefulSet(spec=spec) if spec.selector is not None:
                return selector & compile_selector(spec.selector)
        return selector

    def namespace_labels(self, name: str) -> Labels:
        namespace = self._store[Namespace].get(name)
        return namespace.labels if namespace else {}

    def namespaces_matching(self, selector: Selector) -> list[str]:
        return sorted(name for name, namespace in self._store[Namespace].items() if selector.matches(namespace.labels))
