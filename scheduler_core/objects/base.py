"""What all objects have in common."""

from datetime import datetime
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import msgspec

from scheduler_core.objects.sharing import shared, shared_labels

Labels = dict[str, str]


class Model(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """A part of an object, with the API's field names on the wire."""


class Value(msgspec.Struct, rename="camel", omit_defaults=True, repr_omit_defaults=True, frozen=True, gc=False):
    """A part that is hashable, so that results can be cached by it."""


class OwnerReference(Value, frozen=True, cache_hash=True):
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False


def annotation(name: str) -> Any:
    """A field of `Annotations`. It is None where the object lacks the annotation."""
    return msgspec.field(default=None, name=name)


class Annotations(Value, frozen=True):
    """The annotations that Berth decodes. Any other may hold a secret, as last-applied-configuration does."""

    do_not_disrupt: str | None = annotation("karpenter.sh/do-not-disrupt")
    safe_to_evict: str | None = annotation("cluster-autoscaler.kubernetes.io/safe-to-evict")
    scale_down_disabled: str | None = annotation("cluster-autoscaler.kubernetes.io/scale-down-disabled")
    mirror: str | None = annotation("kubernetes.io/config.mirror")
    deletion_cost: str | None = annotation("controller.kubernetes.io/pod-deletion-cost")
    revision: str | None = annotation("deployment.kubernetes.io/revision")
    restarted_at: str | None = annotation("kubectl.kubernetes.io/restartedAt")
    helm_hook: str | None = annotation("helm.sh/hook")
    helm_release: str | None = annotation("meta.helm.sh/release-name")
    helm_release_namespace: str | None = annotation("meta.helm.sh/release-namespace")
    argo_tracking_id: str | None = annotation("argocd.argoproj.io/tracking-id")
    group_name: str | None = annotation("scheduling.k8s.io/group-name")
    task_spec: str | None = annotation("volcano.sh/task-spec")
    required_topology: str | None = annotation("kueue.x-k8s.io/podset-required-topology")
    preferred_topology: str | None = annotation("kueue.x-k8s.io/podset-preferred-topology")
    run_time: str | None = annotation("berth/run-time")
    default_class: str | None = annotation("storageclass.kubernetes.io/is-default-class")
    beta_default_class: str | None = annotation("storageclass.beta.kubernetes.io/is-default-class")


NO_ANNOTATIONS = Annotations()


@lru_cache(maxsize=1024)
def shared_annotations(annotations: Annotations) -> Annotations:
    """One instance for equal values. Most pods have annotations, and few have any that Berth decodes."""
    return NO_ANNOTATIONS if annotations == NO_ANNOTATIONS else annotations


class Meta(Model, gc=False):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: Labels = {}
    annotations: Annotations = NO_ANNOTATIONS
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    def __post_init__(self) -> None:
        self.namespace, self.labels = shared(self.namespace), shared_labels(self.labels)
        if self.owner_references:
            self.owner_references = shared(self.owner_references)


class Condition(Model, gc=False):
    """Without its heartbeat time, so that a heartbeat decodes to an equal object."""

    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None

    def __post_init__(self) -> None:
        self.type, self.status = shared(self.type), shared(self.status)


def find_condition(conditions: tuple[Condition, ...], kind: str) -> Condition | None:
    for condition in conditions:
        if condition.type == kind:
            return condition
    return None


class GroupKind(NamedTuple):
    group: str  # Empty for the core API.
    kind: str

    @classmethod
    def of(cls, api_version: str, kind: str) -> "GroupKind":
        return cls(api_version.rpartition("/")[0], kind)

    def __str__(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind


class _PodSlots:
    """Room for what a pod works out from its fields. A struct can declare no slot itself, and a `__dict__` is large."""

    __slots__ = ("_claims", "_device_claims", "shape")


class Object(Model, _PodSlots):
    """A subclass decodes one kind, and is named after it unless it sets `kind_name`."""

    api_version: ClassVar[str] = "v1"  # The newest version that the class decodes.
    older_versions: ClassVar[tuple[str, ...]] = ()  # Others that it decodes, newest first, such as "v1beta1".
    kind_name: ClassVar[str] = ""
    optional: ClassVar[bool] = False  # Whether Berth schedules without it in a cluster that lacks or forbids it.
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = True
    has_status_subresource: ClassVar[bool] = False  # Set it for a kind whose status Berth writes.

    metadata: Meta

    @classmethod
    def group_kind(cls) -> GroupKind:
        return GroupKind.of(cls.api_version, cls.kind_name or cls.__name__)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def labels(self) -> Labels:
        return self.metadata.labels

    @property
    def key(self) -> str:
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if self.namespaced else meta.name

    @property
    def uid(self) -> str:
        """A manifest that was never applied has no UID, and is known by its name."""
        return self.metadata.uid or self.key

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def created(self) -> float:
        stamp = self.metadata.creation_timestamp
        return stamp.timestamp() if stamp else 0.0

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner
        return None


class VersionedObject(Object):
    """For a kind that Berth writes, and whose versions differ in what must be written."""

    served_as: str = msgspec.field(default="", name="apiVersion")
