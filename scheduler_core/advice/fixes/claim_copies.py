"""The steps that make a changed copy of a ResourceClaim or a ResourceClaimTemplate.

The copy is made from the live object, since Berth never decodes a driver's opaque configuration.
"""

from collections.abc import Iterator

from scheduler_core.advice.fixes.patches import Json, document
from scheduler_core.advice.fixes.script import Script, compact_json, pipeline
from scheduler_core.advice.fixes.steps import LiveObject, Steps
from scheduler_core.framework.fixes.edits import ClaimEdit
from scheduler_core.objects.devices import ResourceClaim, ResourceClaimTemplate

# The fields that an edit may change, each with the value for which a document leaves it out.
_REQUEST_FIELDS: Json = {"deviceClassName": "", "selectors": [], "count": 1}


def write_copy(script: Script, edit: ClaimEdit) -> None:
    steps, source = Steps(script, edit.source.namespace), LiveObject.of(edit.source)
    steps.require(source, {}, f"{source} has been replaced. Ask Berth again.")
    patch = compact_json([{"op": "add", "path": path, "value": value} for path, value in _changed_fields(edit)])
    patched = steps.kubectl("patch", *source.operands, type="json", dry_run="client", patch=patch, output="json")
    # `printf` is built into the shell, so the driver's configuration appears in no process's arguments.
    manifest = f"printf %s {script.assign('copy', f'$({patched})')}"
    # Unlike `create`, this succeeds where the same fix has been run for another pod.
    script.checks.append(pipeline(manifest, steps.kubectl("apply --server-side", filename="-", dry_run="server")))
    script.changes.append(pipeline(manifest, steps.kubectl("apply --server-side", filename="-")))


def _changed_fields(edit: ClaimEdit) -> Iterator[tuple[str, object]]:
    """By JSON pointer. Positions in lists are safe, since the spec of the object with this UID cannot change."""
    yield "/metadata", {"name": edit.copy.name, "namespace": edit.copy.namespace}
    if is_claim := isinstance(edit.source, ResourceClaim):
        yield "/status", {}
    prefix = "/spec/devices" if is_claim else "/spec/spec/devices"
    old, new = _devices(edit.source), _devices(edit.copy)
    if old.get("constraints") != new.get("constraints"):
        yield f"{prefix}/constraints", new.get("constraints", [])
    for number, pair in enumerate(zip(old["requests"], new["requests"], strict=True)):
        before, after = map(_alternatives, pair)
        for path, request in after.items():
            for field, default in _REQUEST_FIELDS.items():
                if before[path].get(field) != request.get(field):
                    yield f"{prefix}/requests/{number}/{path}/{field}", request.get(field, default)


def _devices(source: ResourceClaim | ResourceClaimTemplate) -> Json:
    devices: Json = document((source.spec if isinstance(source, ResourceClaim) else source.spec.spec).devices)
    return devices


def _alternatives(request: Json) -> dict[str, Json]:
    if "exactly" in request:
        return {"exactly": request["exactly"]}
    return {f"firstAvailable/{number}": each for number, each in enumerate(request["firstAvailable"])}
