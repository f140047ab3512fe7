"""What kind of obstacle a rejection is, so that no reader has to parse its reason."""

from enum import StrEnum, auto


class Code(StrEnum):
    """Decisions store these values, so none may change. A plugin may also give a string of its own, or no code."""

    UNSUPPORTED = auto()  # The pod has a field that Berth cannot judge.
    PLUGIN_FAULT = auto()  # Another package's plugin failed, was too slow, or could not be loaded.
    RESOURCE = auto()  # `Rejection.lacks` names which.
    HOST_PORT = auto()
    QUEUE_LIMIT = auto()

    PINNED = auto()  # The pod names another node.
    NODE_SELECTOR = auto()  # Its nodeSelector, or its required node affinity.
    TERMS_CONFLICT = auto()
    POLICY_SELECTOR = auto()  # The policy, and not the pod, asks for a node's labels.
    SERVICE_AFFINITY = auto()

    TAINT = auto()
    CORDON = auto()
    NOT_READY = auto()
    OUT_OF_SYNC = auto()
    NODE_FEATURES = auto()  # Its kubelet does not declare a feature that the pod uses.

    SPREAD = auto()
    SPREAD_LABEL = auto()  # The node lacks the constraint's topology key.
    POD_AFFINITY = auto()
    POD_ANTI_AFFINITY = auto()
    OTHERS_ANTI_AFFINITY = auto()

    CLAIM_MISSING = auto()
    CLAIM_UNBOUND = auto()  # It has no volume, and does not wait for a pod to get one.
    CLAIM_UNUSABLE = auto()  # It is lost, being deleted, or another pod's.
    CLAIM_IN_USE = auto()
    VOLUME_MISSING = auto()
    VOLUME_OUT_OF_REACH = auto()
    VOLUME_ZONE = auto()
    NO_VOLUME = auto()
    NO_STORAGE = auto()
    VOLUME_LIMIT = auto()
    DRIVER_MISSING = auto()  # The CSI driver of one of the pod's volumes is not on the node.
    DISK_IN_USE = auto()

    DEVICES = auto()  # The node cannot allocate the pod's ResourceClaims.
    DEVICES_OUT_OF_REACH = auto()  # A claim is allocated already, for other nodes.
    DEVICE_CLAIM_UNUSABLE = auto()  # It is missing, being deleted or full, or its class is missing.
    DEVICE_SELECTOR_FAILS = auto()
