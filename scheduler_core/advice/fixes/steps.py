"""The steps that fix commands are made of: to check an object, to try a pod, to patch a template, to replace."""

import re
import shlex
from typing import NamedTuple

from scheduler_core.advice.fixes.patches import Json, SpecPatch, as_jsonpath_prints, spec_path
from scheduler_core.advice.fixes.script import ListItems, Script, Variable, compact_json, pipeline
from scheduler_core.objects.admission import ResourceQuota
from scheduler_core.objects.base import Object
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.quantity import CPU, parse_quantity

_SET_BY_THE_SERVER = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


class LiveObject(NamedTuple):
    kind: str
    name: str
    uid: str  # Empty if unknown.

    @classmethod
    def of(cls, obj: Object) -> "LiveObject":
        return cls(obj.group_kind().kind, obj.name, obj.metadata.uid)

    @property
    def operands(self) -> tuple[str, str]:
        return self.kind.lower(), self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Steps:
    """Adds steps for objects of one namespace to a script."""

    def __init__(self, script: Script, namespace: str) -> None:
        self.script, self._namespace = script, namespace

    def kubectl(self, verb: str, *operands: str, **flags: str | Variable | bool) -> str:
        return self.script.kubectl(verb, *operands, **flags, namespace=self._namespace)

    def read(self, target: LiveObject, jsonpath: str) -> str:
        """A command substitution that gives the live object's fields."""
        return f"$({self.kubectl('get', *target.operands, output=f'jsonpath={jsonpath}')})"

    def require(self, target: LiveObject, expected: dict[str, str], otherwise: str) -> None:
        """Checks that the object is the one that Berth saw, and that each JSONPath prints the expected text."""
        expected = ({".metadata.uid": target.uid} if target.uid else {".metadata.name": target.name}) | expected
        paths = "".join(f"{' ' if text else ''}{{{path}}}" for path, text in expected.items()).lstrip()
        text = " ".join(filter(None, expected.values()))
        self.script.require(f'[ "{self.read(target, paths)}" = {shlex.quote(text)} ]', otherwise)

    def require_that_it_waits(self, pod: LiveObject) -> None:
        self.require(pod, {".spec.nodeName": ""}, f"{pod} no longer waits for a node. Ask Berth again.")

    def wake(self, controller: LiveObject) -> None:
        """A controller whose pods were refused waits up to 17 minutes to try again, unless its object changes."""
        for annotation in ("berth/retry=now", "berth/retry-"):
            self.script.changes.append(self.kubectl("annotate --overwrite", *controller.operands, annotation))

    def spec_patch(self, target: LiveObject, old: PodSpec, new: PodSpec) -> SpecPatch:
        """A list that the patch adds to is read from the live object, since the patch replaces it whole."""

        def live_items(path: str) -> ListItems:
            items = self.read(target, f"{{range .{'.'.join(spec_path(target.kind))}{path}[*]}}{{@}},{{end}}")
            return ListItems(self.script.assign("tolerations" if path == ".tolerations" else "preferred", items).name)

        return SpecPatch(old, new, live_items)

    def patch(self, target: LiveObject, patch: Variable) -> None:
        self.script.checks.append(self.kubectl("patch", *target.operands, patch=patch, dry_run="server"))
        self.script.changes.append(self.kubectl("patch", *target.operands, patch=patch))

    def dry_run_of_template(self, target: LiveObject, patch: Variable) -> str:
        """A command that prints the workload's pod template as the patch would leave it."""
        output = f"jsonpath={{.{'.'.join(spec_path(target.kind)[:-1])}}}"
        return self.kubectl("patch", *target.operands, patch=patch, dry_run="server", output=output)

    def dry_run_of_creation(self, manifest: str, name: str, output: str = "", volumes: list[Json] | None = None) -> str:
        """A command that tries to create what the command `manifest` prints, under a spare name."""
        patch: Json = {"metadata": {"name": f"{name[:40].rstrip('.-')}-dry-run"}}
        patch |= {"spec": {"volumes": volumes}} if volumes else {}
        return pipeline(
            manifest,
            self.kubectl("patch", local=True, filename="-", patch=compact_json(patch), output="json"),
            self.kubectl("create", filename="-", dry_run="server", output=output),
        )

    def try_a_pod(
        self, name: str, template: str, quotas: list[ResourceQuota], volumes: list[Json] | None = None
    ) -> None:
        """Checks a pod of the template that the command `template` prints: admission judges pods, not templates.

        A refusal by one of `quotas` is excused if none is exceeded. Pass them only if the new pod takes the place of
        one that asks for at least as much, on top of which the dry run is charged.
        """
        variable = self.script.assign("template", f"$({template})")
        manifest = f"""printf '{{"apiVersion":"v1","kind":"Pod",%s' "${{{variable.name}#?}}\""""
        dry_run = self.dry_run_of_creation(manifest, name, volumes=volumes)
        if not quotas or any(map(_is_exceeded, quotas)):
            self.script.checks.append(dry_run)
            return
        for quota in quotas:
            target = LiveObject("ResourceQuota", quota.name, quota.metadata.uid)
            hard = as_jsonpath_prints(quota.spec.hard) if quota.spec.hard else ""
            self.require(target, {".spec.hard": hard}, f"{target} has changed. Ask Berth again.")
        # Quota is the last step of admission, so its refusal shows that all other steps passed.
        excused = "|".join(f"*{shlex.quote(f'exceeded quota: {quota.name},')}*" for quota in quotas)
        self.script.checks.append(
            f"{{ answer=$({dry_run} 2>&1) ||\n"
            f"""  case $answer in {excused}) ;; *) printf '%s\\n' "$answer" >&2; false ;; esac; }}"""
        )

    def patch_and_delete_stuck_pods(self, target: LiveObject, patch: Variable, one_pod: str) -> None:
        """The workload's pods that have no node are deleted, so that its controller remakes them."""
        self.script.checks.append(self.kubectl("delete", "pod", one_pod, dry_run="server"))
        patched = self.kubectl("patch", *target.operands, patch=patch, output="jsonpath={.metadata.generation}")
        field, value = ("uid", target.uid) if target.uid else ("name", target.name)
        owned = f"jsonpath={{.items[?(@.metadata.ownerReferences[0].{field}=={compact_json(value)})].metadata.name}}"
        # A pod that is deleted before the controller has seen the patch is remade from the old template.
        wait = """wait --for='jsonpath={.status.observedGeneration}'="$generation\""""
        delete = "delete pod $(echo $stuck)"  # zsh would not split a plain $stuck into names.
        self.script.changes += [
            f"generation=$({patched})",
            self.kubectl(wait, *target.operands, timeout="60s"),
            f"stuck=$({self.kubectl('get', 'pods', field_selector='spec.nodeName=', output=owned)})",
            f'{{ [ -z "$stuck" ] || {self.kubectl(delete, ignore_not_found=True, wait="false")}; }}',
        ]

    def save(self, target: LiveObject, generated: Json, patch: Variable) -> str:
        """Saves the object in a form that `kubectl create` takes, and returns a command that prints it patched.

        `generated` is a patch that removes the generated fields that are particular to the kind.
        """
        file = self._file_for(target)
        metadata = dict.fromkeys(_SET_BY_THE_SERVER) | generated.get("metadata", {})
        cleanup = compact_json(generated | {"metadata": metadata, "status": None})
        cleaned = self.kubectl("patch", *target.operands, dry_run="client", patch=cleanup, output="json")
        # A file left by an earlier try would keep its mode, and `set -C` refuses a link that is put in its place.
        self.script.checks += [f"umask 077 && set -C && rm -f {file}", f"{cleaned} >{file}"]
        patched = self.kubectl("patch", local=True, filename=file, patch=patch, output="json")
        # `printf` is built into the shell, so the manifest's secrets appear in no process's arguments.
        return f"printf %s {self.script.assign('new', f'$({patched})')}"

    def replace(self, target: LiveObject, manifest: str, orphan: bool) -> None:
        """Deletes a saved object, and creates what the command `manifest` prints or, failing that, the old one."""
        script, file = self.script, self._file_for(target)
        script.checks.append(self.kubectl("delete", *target.operands, dry_run="server"))
        script.changes.append(f"echo 'The old {target.kind} is saved in {file}'")
        if orphan:
            # Orphaning adds a finalizer, and a stalled garbage collector would leave the name taken for good.
            delete = self.kubectl("delete", *target.operands, cascade="orphan", timeout="20s")
            release = self.kubectl("patch", *target.operands, type="merge", patch='{"metadata":{"finalizers":null}}')
            script.changes.append(f"{{ {delete} ||\n  {release}; }}")
        else:
            script.changes.append(self.kubectl("delete", *target.operands))
        create, restore = (
            pipeline(manifest, self.kubectl("create", filename="-")),
            self.kubectl("create", filename=file),
        )
        failure = script.stop(f"The new {target.kind} was not created. The old one is in {file}")
        script.changes.append(f"{{ {create} ||\n  {{ {restore};\n  {failure}; }}; }}")

    def _file_for(self, target: LiveObject) -> str:
        parts = ("berth", target.kind.lower(), self._namespace, target.name[:100], target.uid[:8])
        return re.sub(r"[^A-Za-z0-9.-]", "_", "-".join(filter(None, parts))) + ".json"


def _is_exceeded(quota: ResourceQuota) -> bool:
    for name, hard in quota.spec.hard.items():
        resource = CPU if name.endswith(CPU) else name
        if parse_quantity(resource, quota.status.used.get(name, 0)) > parse_quantity(resource, hard):
            return True
    return False
