"""Works out, from its pods, a controller that the input leaves out. `kubectl get nodes,pods` leaves out all of them."""

from collections import defaultdict

from msgspec.structs import replace

from scheduler_core.objects.base import Annotations, Meta
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.storage import ClaimTemplate, ClaimTemplateMeta, PersistentVolumeClaim
from scheduler_core.objects.workloads import (
    REVISION_HASH,
    TEMPLATE_HASH,
    Deployment,
    DeploymentSpec,
    Ordinals,
    PodTemplate,
    ReplicaSet,
    ReplicaSetSpec,
    StatefulSet,
    StatefulSetSpec,
    TemplateMeta,
    WorkloadRef,
    has_template,
    replicas_of,
    workload_of,
)
from scheduler_core.simulation.controllers.base import is_active
from scheduler_core.simulation.controllers.deployments import age_of
from scheduler_core.simulation.templates import identity_labels, ordinal_of, owned_by, with_labels
from scheduler_core.simulation.world import World


def template_of(pod: Pod) -> PodTemplate:
    own = {REVISION_HASH, *identity_labels(pod.name)}
    labels = {key: value for key, value in pod.labels.items() if key not in own}
    return PodTemplate(metadata=TemplateMeta(labels=labels, annotations=pod.metadata.annotations), spec=pod.shape.spec)


def infer_replica_sets(world: World, deployment: Deployment) -> None:
    """Gives a Deployment a ReplicaSet for each template hash among its pods, unless the input has that one."""
    by_name: dict[str, list[Pod]] = defaultdict(list)
    for pod in filter(is_active, world.find(Pod, workload_of, WorkloadRef.of(deployment))):
        if (owner := pod.controller) and owner.kind == "ReplicaSet":
            by_name[owner.name].append(pod)
    # Where the pods' ages do not tell, a rollout's newest pods are those that still wait.
    names = list(by_name)
    if len(names) > 1:
        names.sort(key=lambda name: max((pod.created, pod.pending) for pod in by_name[name]))
    for number, name in enumerate(names, 1):
        pods, given = by_name[name], world.get(ReplicaSet, f"{deployment.namespace}/{name}")
        if given and (has_template(given) or given.spec.replicas == 0):
            if not given.controller:
                world.put(replace(given, metadata=replace(given.metadata, owner_references=owned_by(deployment))))
            continue
        template = template_of(max(pods, key=lambda pod: pod.created))
        if name == names[-1] and has_template(deployment):
            template = with_labels(deployment.spec.template, {TEMPLATE_HASH: name.rpartition("-")[2]})
        meta = Meta(
            name=name,
            namespace=deployment.namespace,
            annotations=Annotations(revision=str(number)),
            owner_references=owned_by(deployment),
        )
        selector = given.spec.selector if given else _selector_of(template)
        spec = ReplicaSetSpec(replicas=len(pods), selector=selector, template=template)
        world.put(ReplicaSet(metadata=meta, spec=spec))


def infer_deployment(world: World, ref: WorkloadRef) -> Deployment | None:
    """One that is half rolled out is paused, since neither its strategy nor its replicas are known."""
    deployment = Deployment(metadata=Meta(name=ref.name, namespace=ref.namespace))
    infer_replica_sets(world, deployment)
    active = sorted(filter(replicas_of, world.owned_by(ref, ReplicaSet)), key=age_of)
    if not active:
        return None
    template = active[-1].spec.template
    labels = {key: value for key, value in template.metadata.labels.items() if key != TEMPLATE_HASH}
    template = replace(template, metadata=replace(template.metadata, labels=labels))
    replicas, paused = sum(map(replicas_of, active)), len(active) > 1
    spec = DeploymentSpec(replicas=replicas, selector=_selector_of(template), template=template, paused=paused)
    return replace(deployment, spec=spec)


def infer_stateful_set(world: World, ref: WorkloadRef) -> StatefulSet | None:
    pods = {ordinal: pod for pod in world.owned_by(ref, Pod) if (ordinal := ordinal_of(pod)) is not None}
    if not pods:
        return None
    model, claim_templates = pods[max(pods)], []
    for volume in model.spec.volumes:
        source = volume.persistent_volume_claim
        if source and source.claim_name.endswith(f"-{model.name}"):
            meta = ClaimTemplateMeta(name=source.claim_name.removesuffix(f"-{model.name}"))
            claim = world.get(PersistentVolumeClaim, f"{ref.namespace}/{source.claim_name}")
            template = ClaimTemplate(metadata=meta)
            claim_templates.append(replace(template, spec=replace(claim.spec, volume_name="")) if claim else template)
    own = {f"{template.metadata.name}-{model.name}" for template in claim_templates}
    pod_template = template_of(model)
    shared = (one for one in model.spec.volumes if getattr(one.persistent_volume_claim, "claim_name", "") not in own)
    # Under OrderedReady, which is the default, only the last pod can be waiting for a node.
    in_order = not any(pod.pending for pod in pods.values() if pod is not model)
    given = world.get(StatefulSet, ref.key)
    spec = StatefulSetSpec(
        replicas=max(pods) - min(pods) + 1,
        selector=given.spec.selector if given else _selector_of(pod_template),
        template=replace(pod_template, spec=replace(pod_template.spec, volumes=tuple(shared))),
        ordinals=Ordinals(start=min(pods)),
        pod_management_policy="OrderedReady" if in_order else "Parallel",
        volume_claim_templates=tuple(claim_templates),
    )
    return StatefulSet(metadata=Meta(name=ref.name, namespace=ref.namespace), spec=spec)


def _selector_of(template: PodTemplate) -> LabelSelector:
    return LabelSelector(match_labels=template.metadata.labels)
