"""Edits for a pod whose claims a node cannot allocate: a name that is misspelt, a looser request, or fewer devices.

The spec of a claim or a template cannot change, so an edit makes a changed copy, and has the pod name that.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler_core.framework.fixes.edits import Choice, ClaimEdit, Cost, Degrees, Edits, PodEdit, RefusingNode, also_in
from scheduler_core.framework.fixes.labels import TYPO_SIMILARITY
from scheduler_core.objects.devices import (
    ALL,
    MOST_DEVICES_IN_A_CLAIM,
    DeviceClass,
    DeviceSelector,
    ExactDeviceRequest,
    ResourceClaim,
    ResourceClaimMeta,
    ResourceClaimSpec,
    ResourceClaimTemplate,
    ResourceClaimTemplateSpec,
)
from scheduler_core.objects.pod_parts import PodSpec
from scheduler_core.plugins.devices.availability import Availability
from scheduler_core.plugins.devices.claims import backed_resources, claims_on, named_claims
from scheduler_core.plugins.devices.counts import ClassCounts
from scheduler_core.plugins.devices.explanation import shortened
from scheduler_core.plugins.devices.inventory import DeviceInventory
from scheduler_core.plugins.devices.misspellings import corrections_for
from scheduler_core.plugins.devices.upstream_faults import UpstreamFaults
from scheduler_core.plugins.node_resources_fixes import lower_request
from scheduler_core.spelling import closest

MOST_DROPPED = 8  # The selectors that are tried for leaving out, one at a time.


class Draft(NamedTuple):
    """One of the pod's claims, with the changes that are made to its spec so far."""

    alias: str
    source: ResourceClaim | ResourceClaimTemplate
    spec: ResourceClaimSpec
    kinds: tuple[str, ...] = ()
    cost: int = 0
    steps: tuple[str, ...] = ()
    gives_up: tuple[str, ...] = ()

    def changed(self, spec: ResourceClaimSpec, kind: str, cost: int, step: str, gives_up: str) -> "Draft":
        kinds, steps = (*self.kinds, kind), (*self.steps, step)
        return Draft(self.alias, self.source, spec, kinds, self.cost + cost, steps, (*self.gives_up, gives_up))

    def with_requests(self, change: Callable[[ExactDeviceRequest], ExactDeviceRequest]) -> ResourceClaimSpec:
        requests = (
            replace(
                one, exactly=one.exactly and change(one.exactly), first_available=(*map(change, one.first_available),)
            )
            for one in self.spec.devices.requests
        )
        return replace(self.spec, devices=replace(self.spec.devices, requests=tuple(requests)))

    @property
    def requests(self) -> list[ExactDeviceRequest]:
        return [each for request in self.spec.devices.requests for each in request.alternatives.values()]

    @property
    def selectors(self) -> list[DeviceSelector]:
        return list(dict.fromkeys(selector for each in self.requests for selector in each.selectors))


def device_remedies(refusing: RefusingNode) -> Choice:
    if renamings := tuple(_misspelt_sources(refusing)):
        return [renamings]
    return [*_ClaimRemedies(refusing).choice(), *_fewer_of_extended_resources(refusing)]


def _misspelt_sources(refusing: RefusingNode) -> Iterator[PodEdit]:
    """For claims and templates that the pod names, and that do not exist."""
    pod, store = refusing.pod, refusing.cluster.store
    for use in pod.device_claims:
        sources = store[ResourceClaimTemplate] if use.template else store[ResourceClaim]
        if (key := use.template or use.key) not in sources and not (use.template and use.key):
            known = (each.name for each in sources.values() if each.namespace == pod.namespace and not each.controller)
            kind, written = "ResourceClaimTemplate" if use.template else "ResourceClaim", key.partition("/")[2]
            for meant in closest(written, known, TYPO_SIMILARITY):
                yield PodEdit(
                    slot=("claim name", use.alias),
                    cost=Cost.TYPO,
                    summary=f"correct the {kind} from {written} to {meant}",
                    gives_up=f"It assumes that {meant} was meant.",
                    apply=partial(_naming, use.alias, meant),
                )


def _fewer_of_extended_resources(refusing: RefusingNode) -> Iterator[Edits]:
    cluster, row = refusing.cluster, refusing.row
    for resource in () if refusing.is_new else backed_resources(refusing.pod, cluster):
        backing = cluster.index(DeviceInventory).class_backing(resource)
        if backing and not cluster.usage.allocatable(resource)[row]:
            _, free = ClassCounts.of(backing.name, cluster).columns()
            if edit := lower_request(refusing, resource, int(free[row])):
                yield (edit,)


class _ClaimRemedies:
    """Each is tried on the node before it is offered, since an edit of a copy cannot build on another."""

    def __init__(self, refusing: RefusingNode) -> None:
        self._refusing, self._cluster = refusing, refusing.cluster
        pod, store = refusing.pod, refusing.cluster.store
        self._drafts: list[Draft] = []
        named = {each.claim.key: each.claim for each in named_claims(pod, refusing.cluster)}
        for use in pod.device_claims:
            claim = named.get(use.key)
            source = store[ResourceClaimTemplate].get(use.template) if use.template else claim
            if source and not (claim and claim.status.allocation):
                spec = source.spec.spec if isinstance(source, ResourceClaimTemplate) else source.spec
                self._drafts.append(self._respelt(Draft(use.alias, source, spec)))
        group = claims_on(refusing.row, pod, refusing.cluster)
        self._extended = [each.claim.spec for each in group.unallocated if each.claim.key not in named] if group else []

    def choice(self) -> Iterator[Edits]:
        drafts, refusing = self._drafts, self._refusing
        if not drafts or any(
            each.device_class_name not in self._cluster.store[DeviceClass] for one in drafts for each in one.requests
        ):
            return
        yield from filter(None, [self._edits(drafts)])  # Where that is too little for this node, another may do.
        if self._fits(drafts):
            return
        for at, draft in enumerate(drafts):
            for changed in _loosened(draft):
                if self._fits(tried := [*drafts[:at], changed, *drafts[at + 1 :]]):
                    yield self._edits(tried)
        largest = min(
            max((each.count for one in drafts for each in one.requests), default=1), MOST_DEVICES_IN_A_CLAIM + 1
        )
        levels = range(largest - 1, 0, -1)
        alone = next((level for level in levels if self._fits(self._capped(level))), 0)
        if alone:
            yield self._edits(self._capped(alone), alone)
        # Replicas on this node get the smaller claim too, so the pod can share their devices equally.
        here = [pod for pod in refusing.replicas if pod.spec.node_name == refusing.node.name]
        for level in levels if here and refusing.replicas_make_way else ():
            if level > alone and self._fits(self._capped(level), [pod.uid for pod in here]):
                edits = self._edits(self._capped(level), level)
                yield (*edits, *(also_in(pod, edit) for pod in here for edit in edits))
                return

    def _fits(self, drafts: list[Draft], replicas: Sequence[str] = ()) -> bool:
        """Beside the replicas with these UIDs, once they have the same claims."""
        specs = [*(draft.spec for draft in drafts), *self._extended] * (1 + len(replicas))
        availability = Availability.of(specs, self._cluster, UpstreamFaults(), few_nodes=True)
        return availability.fits_on(self._refusing.row, self._cluster.claim_reservations.freed_by(set(replicas)))

    def _respelt(self, draft: Draft) -> Draft:
        classes = self._cluster.store[DeviceClass]
        for written in dict.fromkeys(each.device_class_name for each in draft.requests):
            for meant in () if written in classes else closest(written, classes, TYPO_SIMILARITY):
                spec = draft.with_requests(partial(_with_class, written, meant))
                step = f"correct the DeviceClass from {written} to {meant}"
                draft = draft.changed(spec, "class", Cost.TYPO, step, f"It assumes that {meant} was meant.")
        for original in draft.selectors:
            selector = original
            for corrected, written, meant, is_slip in corrections_for(original, self._refusing.row, self._cluster):
                spec, selector = draft.with_requests(partial(_with_selector, selector, corrected)), corrected
                if is_slip:
                    step = f"correct the selector's {written} to {meant}"
                    draft = draft.changed(spec, "selector", Cost.TYPO, step, f"It assumes that {meant} was meant.")
                else:
                    step, risk = (
                        f"select {meant} in place of {written}",
                        f"No device is {written}, but {meant} must do.",
                    )
                    draft = draft.changed(spec, "value", Cost.OTHER_VALUE, step, risk)
        return draft

    def _capped(self, level: int) -> list[Draft]:
        return [_with_at_most(draft, level) for draft in self._drafts]

    def _edits(self, drafts: list[Draft], level: int = 0) -> tuple[ClaimEdit, ...]:
        """`level` is the count at which the requests are capped, if they are."""
        edits = []
        for at, draft in enumerate(drafts):
            if draft.steps:
                lower = partial(self._edit_at, at)
                edits.append(self._edit(draft, Degrees(lambda: range(level - 1, 0, -1), lower) if level else None))
        return tuple(edits)

    def _edit_at(self, position: int, level: int) -> ClaimEdit:
        return self._edit(_with_at_most(self._drafts[position], level), None)

    def _edit(self, draft: Draft, degrees: Degrees | None) -> ClaimEdit:
        source, kind = draft.source, type(draft.source).__name__
        name = f"{source.name[:200].rstrip('.-')}-{zlib.crc32(msgspec.json.encode((source.uid, draft.spec))):08x}"
        meta = ResourceClaimMeta(name=name, namespace=source.namespace)
        copy: ResourceClaim | ResourceClaimTemplate = ResourceClaim(metadata=meta, spec=draft.spec)
        kept = "Other pods that name the old claim no longer share its devices with this one."
        if isinstance(source, ResourceClaimTemplate):
            copy, kept = ResourceClaimTemplate(metadata=meta, spec=ResourceClaimTemplateSpec(spec=draft.spec)), ""
        made = f"{kind} {source.name} cannot change, so it stays, and the pod gets a copy named {name}."
        return ClaimEdit(
            slot=("claim", draft.alias, draft.kinds),
            cost=draft.cost,
            summary=f"{' and '.join(draft.steps)} in {kind} {source.name}",
            gives_up=" ".join(filter(None, (*draft.gives_up, made, kept))),
            degrees=degrees,
            apply=partial(_naming, draft.alias, name),
            alias=draft.alias,
            source=source,
            copy=self._cluster.store[type(copy)].get(copy.key, copy),  # The same fix may have been run for another pod.
        )


def _loosened(draft: Draft) -> Iterator[Draft]:
    devices = draft.spec.devices
    for rule in devices.constraints[:MOST_DROPPED]:
        rest = replace(devices, constraints=tuple(other for other in devices.constraints if other != rule))
        name, need = rule.match_attribute or rule.distinct_attribute, "differ in" if rule.match_attribute else "share"
        step, risk = f"drop the constraint on {name}", f"The pod's devices may then {need} {name}."
        yield draft.changed(ResourceClaimSpec(devices=rest), "constraint", Cost.DROP_SELECTOR, step, risk)
    for selector in draft.selectors[:MOST_DROPPED]:
        spec, text = draft.with_requests(partial(_with_selector, selector, None)), shortened(selector.expression)
        risk = "The pod may get devices of the class that this selector rules out."
        yield draft.changed(spec, "no selector", Cost.DROP_SELECTOR, f"drop the selector `{text}`", risk)


def _with_at_most(draft: Draft, level: int) -> Draft:
    before = max((each.count for each in draft.requests if each.allocation_mode != ALL), default=0)
    if before <= level:
        return draft
    spec = draft.with_requests(lambda each: replace(each, count=level) if each.count > level else each)
    percent, step = 100 * (before - level) // before, f"lower the count of devices from {before} to {level}"
    return draft.changed(spec, "count", Cost.FEWER_DEVICES + percent, step, f"The pod gets {percent}% fewer devices.")


def _with_class(written: str, meant: str, request: ExactDeviceRequest) -> ExactDeviceRequest:
    return replace(request, device_class_name=meant) if request.device_class_name == written else request


def _with_selector(old: DeviceSelector, new: DeviceSelector | None, request: ExactDeviceRequest) -> ExactDeviceRequest:
    return replace(request, selectors=tuple(filter(None, (new if one == old else one for one in request.selectors))))


def _naming(alias: str, name: str, spec: PodSpec) -> PodSpec:
    """The spec in which that one of `resourceClaims` names another claim, or another template."""
    uses = []
    for use in spec.resource_claims:
        field = "resource_claim_template_name" if use.resource_claim_template_name else "resource_claim_name"
        uses.append(replace(use, **{field: name}) if use.name == alias else use)
    return replace(spec, resource_claims=tuple(uses))
