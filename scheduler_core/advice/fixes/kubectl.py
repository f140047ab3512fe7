"""The kubectl line of a fix. Names come from the cluster or from files, so none is trusted to be a plain word."""

import json
import shlex
from typing import Any, NamedTuple

from scheduler_core.advice.fixes.patches import Json, strategic_patch
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import workload_of

_TEMPLATE = ("spec", "template", "spec")
_TEMPLATE_PATHS = {
    **dict.fromkeys(
        ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job"), _TEMPLATE
    ),
    "CronJob": ("spec", "jobTemplate", *_TEMPLATE),
}
# These leave a pending pod as it is when their template changes.
_KEEP_THEIR_PODS = ("StatefulSet", "ReplicaSet", "ReplicationController")


class Command(NamedTuple):
    line: str
    caveat: str = ""


def arguments(verb: str, *operands: str, **flags: str) -> tuple[str, ...]:
    options = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    if any(operand.startswith("-") for operand in operands):
        return ("kubectl", verb, *options, "--", *operands)
    return ("kubectl", verb, *operands, *options)


def within(kind: str, spec_patch: Json) -> Json:
    """A patch of a pod's spec, as a patch of the pod or of its workload."""
    patch: Any = spec_patch
    for key in reversed(_TEMPLATE_PATHS.get(kind, ("spec",))):
        patch = {key: patch}
    return dict(patch)


def pod_command(old: Pod, new: Pod, exists: bool) -> Command:
    owner, workload = old.controller, workload_of(old)
    kind, name = (workload.kind, workload.name) if workload else ("Pod", old.name)
    group = owner.api_version.rpartition("/")[0] if owner else ""
    if workload and (kind not in _TEMPLATE_PATHS or group not in ("", "apps", "batch")):
        edit = arguments("edit", f"{kind.lower()}.{group}".rstrip("."), name, namespace=old.namespace)
        return Command(shlex.join(edit), f"Berth does not know where a {kind} keeps its pod template: edit it by hand.")
    changes = strategic_patch(old.spec, new.spec, for_template=workload is not None)

    def patch(**flags: str) -> str:
        body = json.dumps(within(kind, changes), separators=(",", ":"))
        return shlex.join(arguments("patch", kind.lower(), name, namespace=old.namespace, patch=body, **flags))

    if kind == "Job":
        caveat = "A Job's template cannot change: the command prints the Job, to be created anew."
        return Command(patch(dry_run="client", output="yaml"), caveat)
    if kind == "Pod" and set(changes) != {"tolerations"}:
        line = f"{patch(dry_run='client', output='json')} | kubectl replace --force --filename=-"
        return Command(line, "These fields of a pod cannot change, so it is deleted and created again.")
    if kind in _KEEP_THEIR_PODS and exists:
        delete = shlex.join(arguments("delete", "pod", old.name, namespace=old.namespace))
        return Command(f"{patch()} && {delete}", f"All later pods of the {kind} get this change.")
    return Command(patch(), f"The {kind} replaces all of its pods." if exists and workload else "")
