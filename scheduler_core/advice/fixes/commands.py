"""How each kind of workload gets an edited spec to its stuck pods."""

from dataclasses import dataclass

from scheduler_core.advice.fixes.owners import Owner, template_of
from scheduler_core.advice.fixes.patches import Json, SpecPatch, fields_of, spec_path, with_rules_as_submitted, within
from scheduler_core.advice.fixes.script import Variable, compact_json, json_word
from scheduler_core.advice.fixes.steps import LiveObject, Steps
from scheduler_core.framework.fixes.edits import PodEdit
from scheduler_core.objects.admission import ResourceQuota
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.objects.workloads import DaemonSet, Deployment, StatefulSet

_JOB_UID_LABELS = ("batch.kubernetes.io/controller-uid", "controller-uid")
_JOB_NAME_LABELS = ("batch.kubernetes.io/job-name", "job-name")
_NO_OTHER_OWNER = {'.metadata.ownerReferences[?(@.kind!="CronJob")].kind': ""}
# What Berth takes for granted of a workload that it cannot see, so the command checks it.
_ASSUMED = {"Job": _NO_OTHER_OWNER, "ReplicaSet": _NO_OTHER_OWNER, "Deployment": {".spec.paused": ""}}


class NoCommand(Exception):
    """No command can make the change. The message says why, and what to do instead."""


@dataclass(frozen=True)
class PodCommand:
    """Writes the steps that apply `edits` to the pod, or to the template that it is made from."""

    steps: Steps
    pod: Pod
    owner: Owner | None
    edits: list[PodEdit]
    quotas: list[ResourceQuota]
    exists: bool  # False for a sample of a workload's template.
    is_manifest: bool  # Whether that template comes from a file, and not from the cluster.
    replicas_must_follow: bool  # Whether the pod fits only once running replicas have the edits too.
    strategy: Json  # A patch of the workload's `spec`, if its rollout strategy changes too.

    def write(self) -> list[str]:
        """Returns sentences for `gives_up`. Raises NoCommand."""
        if (owner := self.owner) is None:
            return self._change_bare_pod()
        target = LiveObject(owner.ref.kind, owner.ref.name, owner.uid)
        self._check_that_a_patch_would_work(owner, target)
        if self.exists:
            self.steps.require_that_it_waits(LiveObject.of(self.pod))
        old = owner.template or with_rules_as_submitted(self.pod.spec)
        if target.kind == "Job":
            return self._remake_job(owner, target, old)
        if target.kind == "StatefulSet":
            return self._change_stateful_set(owner, target, old)
        patch = self._template_patch(target, old, owner.workload is not None, self.strategy)
        if not self.edits:
            self.steps.patch(target, patch)
            return []
        self._patch_workload(target, patch)
        if target.kind in ("Deployment", "DaemonSet") and _rolls_out(owner):
            return []
        return [f"All later pods of {target} get the change. Those that run stay as they are."]

    def _check_that_a_patch_would_work(self, owner: Owner, target: LiveObject) -> None:
        workload = owner.workload
        if self.pod.is_static:
            raise NoCommand("This is a static pod: make the change in its manifest on the node.")
        if not owner.is_built_in:
            raise NoCommand(f"Make the change in {target}: Berth does not know where that kind keeps its pod template.")
        if manager := owner.manager:
            source = LiveObject.of(owner.cron_job) if owner.cron_job else target
            old = owner.template or self.pod.spec
            patch = within(source.kind, SpecPatch(old, self._edited(old), str).body) if self.edits else {"spec": {}}
            patch["spec"] |= self.strategy
            raise NoCommand(
                f"{source} belongs to {manager}, which would put a patch back. "
                f"Make the change at that source, in {' and '.join(fields_of(patch))}."
            )
        if self.is_manifest and (owner.pods or (target.kind == "Job" and not target.uid)):
            raise NoCommand(f"Make the change in the manifest of {target}.")
        if isinstance(workload, Deployment) and workload.spec.paused:
            raise NoCommand(f"{target} is paused, so a patch would not reach its pods. Resume it, and ask again.")
        if (template := owner.template) and any(edit.apply(template) == template for edit in self.edits):
            raise NoCommand(
                f"The template of {target} lacks the setting to change. Either admission adds it to each pod, "
                "or the template has changed since this pod was made."
            )
        if self.replicas_must_follow and target.kind not in ("Deployment", "Job"):
            raise NoCommand(f"Change the template of {target}, then delete those replicas and the pending pod.")

    def _change_bare_pod(self) -> list[str]:
        steps, old, pod = self.steps, self.pod.spec, LiveObject.of(self.pod)
        if SpecPatch(old, self._edited(old), str).body.keys() == {"tolerations"}:  # These alone can change in place.
            self.steps.require_that_it_waits(LiveObject.of(self.pod))
            body = steps.spec_patch(pod, old, self._edited(old)).body
            steps.patch(pod, steps.script.assign("patch", json_word({"spec": body})))
            return []
        steps.require(
            pod,
            {".spec.nodeName": "", ".metadata.finalizers": ""},
            f"{pod} no longer waits for a node, or it has a finalizer that could keep its name taken.",
        )
        submitted = with_rules_as_submitted(old)
        generated = steps.spec_patch(pod, old, submitted).body | {"ephemeralContainers": None}
        body = steps.spec_patch(pod, submitted, self._edited(submitted)).body
        manifest = steps.save(pod, {"spec": generated}, steps.script.assign("patch", json_word({"spec": body})))
        # No quota is excused here: another pod could take the freed share, and no controller would try again.
        steps.script.checks.append(steps.dry_run_of_creation(manifest, pod.name))
        # A claim that was made for the old pod would block the new one, so then what the pod owns must go with it.
        has_own_claims = bool(old.resource_claims) or any(use.ephemeral for use in self.pod.claims)
        steps.replace(pod, manifest, orphan=not has_own_claims)
        return ["These fields of a pod cannot change, so it is deleted and created again."]

    def _remake_job(self, owner: Owner, job: LiveObject, old: PodSpec) -> list[str]:
        steps, labels = self.steps, self.pod.labels
        if owner.workload:
            labels = labels | owner.workload.spec.template.metadata.labels
        # A Job with `manualSelector` has no generated labels: those that it has are the user's.
        uid_label = next((key for key in _JOB_UID_LABELS if labels.get(key) == job.uid), None)
        generated: Json = {}
        if uid_label:
            unlabelled = {"metadata": {"labels": dict.fromkeys(_JOB_UID_LABELS + _JOB_NAME_LABELS)}}
            generated = unlabelled | {"spec": {"selector": None, "template": unlabelled}}
        steps.require(
            job,
            {".metadata.finalizers": "", ".status.completionTime": ""},
            f"{job} has been replaced or has finished, or it has a finalizer that could keep its name taken.",
        )
        # kube-scheduler takes five minutes to retry a pod that the anti-affinity of a deleted pod kept out.
        held = {"suspend": True} if self.replicas_must_follow and uid_label else None
        manifest = steps.save(job, generated, self._template_patch(job, old, owner.workload is not None, held))
        template = steps.dry_run_of_creation(manifest, job.name, output="jsonpath={.spec.template}")
        steps.try_a_pod(job.name, template, self.quotas if self.exists else [])
        gives_up = [f"A Job's template cannot change, so {job} is deleted and created again."]
        gives_up.append("It starts from the beginning, and the logs of its pods are lost.")

        if (cron_job := owner.cron_job) and (spec := template_of(cron_job)) and self._edited(spec) != spec:
            parent = LiveObject.of(cron_job)
            steps.patch(parent, self._template_patch(parent, spec, is_seen=True))
            gives_up.append(f"Later Jobs of {parent} get the change too.")
        # Orphaning keeps what else the Job owns, such as a ConfigMap. Its pods are then found by their label.
        steps.replace(job, manifest, orphan=uid_label is not None)
        old_pods = f"{uid_label}={job.uid}"
        if held:
            delete = steps.kubectl("delete", "pods", selector=old_pods, timeout="2m")
            resume = steps.kubectl("patch", *job.operands, patch=compact_json({"spec": {"suspend": False}}))
            steps.script.changes.append(f"{{ {delete};\n  {resume}; }}")  # Also if an old pod is slow to end.
            gives_up.append("The new Job is suspended until the old pods have ended, for at most two minutes.")
        elif uid_label:
            steps.script.changes.append(steps.kubectl("delete", "pods", selector=old_pods, wait="false"))
        return gives_up

    def _change_stateful_set(self, owner: Owner, target: LiveObject, old: PodSpec) -> list[str]:
        seen = owner.workload.spec if isinstance(owner.workload, StatefulSet) else None

        def index(pod: Pod) -> int:
            ordinal = pod.name.rpartition("-")[2]
            return int(ordinal) - (seen.ordinals.start if seen else 0) if ordinal.isdecimal() else 0

        stuck = [index(pod) for pod in (self.pod, *owner.pods) if not pod.spec.node_name]
        first, last = min(stuck), max(stuck)
        if not (seen and seen.pod_management_policy == "Parallel"):
            self._require_ready(target, [pod for pod in owner.running if index(pod) < last], seen is not None)
        gives_up, strategy = [f"Pods of {target} that run get the change when they are next deleted."], {}
        if _rolls_out(owner):
            held = seen.update_strategy.rolling_update.partition if seen else 0
            strategy = {"updateStrategy": {"rollingUpdate": self._rolling_update(target, held, first)}}
            gives_up = []
            if first < held:
                gives_up.append(
                    f"The partition drops from {held} to {first}, or the pod would be remade as it is. "
                    "That releases any update that the partition holds back."
                )
        # The template mounts the volumes of `volumeClaimTemplates`, but only the controller adds them to a pod.
        claims = [
            {"name": volume.name, "persistentVolumeClaim": {"claimName": source.claim_name}}
            for volume in self.pod.spec.volumes
            if (source := volume.persistent_volume_claim) and source.claim_name == f"{volume.name}-{self.pod.name}"
        ]
        self._patch_workload(target, self._template_patch(target, old, seen is not None, strategy), claims)
        return gives_up

    def _require_ready(self, target: LiveObject, earlier: list[Pod], known_to_be_ordered: bool) -> None:
        """Under OrderedReady, a deleted pod is not remade until all pods before it are ready."""
        if not earlier:
            return
        if known_to_be_ordered and (unready := ", ".join(pod.name for pod in earlier if not pod.ready)):
            raise NoCommand(f"{target} would not remake the pod before {unready} is ready. See to that first.")
        test = self.steps.kubectl("wait --for=condition=Ready", "pod", *(pod.name for pod in earlier), timeout="0")
        if not known_to_be_ordered:
            test = f'[ "{self.steps.read(target, "{.spec.podManagementPolicy}")}" = Parallel ] ||\n  {test}'
        self.steps.script.require(test, f"{target} would not remake a pod while one before it is not ready.")

    def _rolling_update(self, target: LiveObject, seen_partition: int, first_stuck: int) -> Json | Variable:
        """The patch of `rollingUpdate` under which the stuck pods are remade from the new template."""
        steps, script = self.steps, self.steps.script
        partition = script.assign("partition", steps.read(target, "{.spec.updateStrategy.rollingUpdate.partition}"))
        script.require(
            f'[ "${{{partition.name}:-0}}" -le {max(seen_partition, first_stuck)} ]',
            f"The partition of {target} would keep the pod as it is. Ask Berth again, with that object in its input.",
        )
        if seen_partition > first_stuck:
            return {"partition": first_stuck}
        # With `type: RollingUpdate` and no `rollingUpdate`, the controller remakes a pod from the old revision. An
        # empty one gets the default partition, which prevents that. OnDelete allows none.
        choice = '{{if eq .spec.updateStrategy.type "RollingUpdate"}}{}{{else}}null{{end}}'
        return script.assign("rolling", f"$({steps.kubectl('get', *target.operands, output=f'go-template={choice}')})")

    def _template_patch(self, target: LiveObject, old: PodSpec, is_seen: bool, more: Json | None = None) -> Variable:
        """Also checks that the live template is as Berth takes it to be. `more` patches other fields of `spec`."""
        patch, prefix = self.steps.spec_patch(target, old, self._edited(old)), "." + ".".join(spec_path(target.kind))
        expected = {prefix + path: text for path, text in patch.expected.items()}
        if is_seen:
            self.steps.require(target, expected, f"{target} has changed. Ask Berth again.")
        else:
            problem = f"{target} is not as its pod suggests. Ask Berth again, with the {target.kind} in its input."
            self.steps.require(target, expected | _ASSUMED.get(target.kind, {}), problem)
        body = within(target.kind, patch.body) if self.edits else {"spec": {}}
        body["spec"] |= more or {}
        return self.steps.script.assign("patch", json_word(body))

    def _patch_workload(self, target: LiveObject, patch: Variable, volumes: list[Json] | None = None) -> None:
        steps, template = self.steps, self.steps.dry_run_of_template(target, patch)
        # Only a Deployment is sure to replace a pending pod by itself. It adds the new pod first, which needs quota.
        if self.exists and target.kind != "Deployment":
            steps.try_a_pod(target.name, template, self.quotas, volumes)
            steps.patch_and_delete_stuck_pods(target, patch, self.pod.name)
        else:
            steps.try_a_pod(target.name, template, [], volumes)
            steps.script.changes.append(steps.kubectl("patch", *target.operands, patch=patch))

    def _edited(self, spec: PodSpec) -> PodSpec:
        for edit in self.edits:
            spec = edit.apply(spec)
        return spec


def _rolls_out(owner: Owner) -> bool:
    """Whether a change to the template replaces running pods. That is the default, so it is assumed if unseen."""
    workload = owner.workload
    return not isinstance(workload, StatefulSet | DaemonSet) or workload.spec.update_strategy.type != "OnDelete"
