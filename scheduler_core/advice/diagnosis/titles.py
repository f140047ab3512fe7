"""A few plain words for each kind of rejection. Pod status and the API keep kube-scheduler's, which programs read."""

from scheduler_core.framework.codes import Code

_TITLES: dict[str, str] = {
    Code.TAINT: "Taint not tolerated",
    Code.CORDON: "Node is cordoned",
    Code.NODE_SELECTOR: "Node selector or affinity not matched",
    Code.PINNED: "Not its node",
    Code.NODE_FEATURES: "Kubelet lacks a feature",
    Code.HOST_PORT: "Host port in use",
    Code.SPREAD: "Spread constraint not met",
    Code.SPREAD_LABEL: "Spread constraint's label is missing",
    Code.POD_AFFINITY: "Pod affinity not met",
    Code.POD_ANTI_AFFINITY: "Pod anti-affinity not met",
    Code.OTHERS_ANTI_AFFINITY: "Another pod's anti-affinity forbids it",
    Code.CLAIM_UNBOUND: "Claim not bound",
    Code.VOLUME_OUT_OF_REACH: "Volume out of reach",
    Code.VOLUME_ZONE: "Volume in another zone",
    Code.NO_VOLUME: "No volume to bind",
    Code.DEVICES: "Claimed devices not available",
}

# A pod's `cause`, and evidence that version 0.1 stored, have kube-scheduler's fixed wording and no code.
_CODES = {
    "node(s) had untolerated taint(s)": Code.TAINT,
    "node(s) were unschedulable": Code.CORDON,
    "node(s) didn't match Pod's node affinity/selector": Code.NODE_SELECTOR,
    "node(s) didn't satisfy plugin(s) [NodeAffinity]": Code.PINNED,
    "node(s) didn't match the requested node name": Code.PINNED,
    "node(s) didn't match Pod's required features": Code.NODE_FEATURES,
    "node(s) didn't have free ports for the requested pod ports": Code.HOST_PORT,
    "node(s) didn't match pod topology spread constraints": Code.SPREAD,
    "node(s) didn't match pod topology spread constraints (missing required label)": Code.SPREAD_LABEL,
    "node(s) didn't match pod affinity rules": Code.POD_AFFINITY,
    "node(s) didn't match pod anti-affinity rules": Code.POD_ANTI_AFFINITY,
    "node(s) didn't satisfy existing pods anti-affinity rules": Code.OTHERS_ANTI_AFFINITY,
    "pod has unbound immediate PersistentVolumeClaims": Code.CLAIM_UNBOUND,
    "node(s) didn't match PersistentVolume's node affinity": Code.VOLUME_OUT_OF_REACH,
    "node(s) had no available volume zone": Code.VOLUME_ZONE,
    "node(s) didn't find available persistent volumes to bind": Code.NO_VOLUME,
    "cannot allocate all claims": Code.DEVICES,
}


def plain(reason: str, code: str = "") -> str:
    """A code without a title falls back on the rejection's own reason."""
    title = _TITLES.get(code or _CODES.get(reason, ""))
    return title or reason.replace("node(s) were", "Node is").replace("node(s)", "Node")
