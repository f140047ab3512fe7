"""Notes on the rules that place a pod relative to other pods: affinity, anti-affinity and spread."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.advice.diagnosis.titles import plain
from scheduler_core.advice.words import counted, some
from scheduler_core.cluster.arrays import Mask
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.matching import wanted_by
from scheduler_core.engine.scheduling.failed_filters import FailedFilter
from scheduler_core.framework.codes import Code
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import compile_selector


def notes_on_topology(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    codes = {failure.rejection.code for failure in failed}
    if Code.POD_AFFINITY in codes:
        yield from _missing_company(pod, cluster)
    if Code.POD_ANTI_AFFINITY in codes:
        yield from _every_domain_taken(pod, cluster, failed)
    if Code.SPREAD in codes:
        yield from _where_the_spread_points(pod, cluster, failed)


def _failing(cluster: Cluster, failed: list[FailedFilter], *codes: Code) -> Mask:
    nodes = cluster.nodes.none()
    for failure in failed:
        if failure.rejection.code in codes:
            nodes = nodes | failure.nodes
    return nodes


def _missing_company(pod: Pod, cluster: Cluster) -> Iterator[str]:
    """A term that names no namespace looks only in the pod's own, which is easy to overlook."""
    rules = pod.spec.affinity.pod_affinity
    for term in rules.required if rules else ():
        selector = compile_selector(term.label_selector)
        if term.namespace_selector is not None or selector.matches(pod.labels):
            continue
        namespaces = term.namespaces or (pod.namespace,)
        matching = [other for other, _ in cluster.placed.by_uid.values() if selector.matches(other.labels)]
        if any(other.namespace in namespaces for other in matching):
            continue
        problem = (
            f"The pod's affinity looks for {selector} in the namespace {some(namespaces)}, where no such pod runs."
        )
        if matching:
            example = min(other.key for other in matching)
            yield f"{problem} If the pod {example} is meant, list its namespace under `namespaces` in that term."
        else:
            yield f"{problem} Start that pod first, or correct the labels in that term."


def _every_domain_taken(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    rules = pod.spec.affinity.pod_anti_affinity
    if not rules or len(rules.required) != 1:
        return
    key, selector = rules.required[0].topology_key, compile_selector(rules.required[0].label_selector)
    usable = wanted_by(cluster.nodes, pod) & cluster.nodes.present & ~_failing(cluster, failed, Code.TAINT, Code.CORDON)
    if (
        selector.matches(pod.labels)
        and usable.any()
        and _failing(cluster, failed, Code.POD_ANTI_AFFINITY)[usable].all()
    ):
        domains = len(np.unique(cluster.nodes.label(key).codes[usable]))
        noun = "node" if key == HOSTNAME else key.rpartition("/")[2]
        yield (
            f"Its anti-affinity allows one pod of {selector} in each {noun}. The pod can use {counted(domains, noun)}, "
            f"and each has such a pod already. Add a {noun}, run fewer replicas, or relax that rule."
        )


def _where_the_spread_points(pod: Pod, cluster: Cluster, failed: list[FailedFilter]) -> Iterator[str]:
    """The emptiest zone counts even if it can take no pod, so its trouble keeps the pod out of the other zones."""
    nodes = cluster.nodes
    allowed = wanted_by(nodes, pod) & nodes.present & ~_failing(cluster, failed, Code.SPREAD, Code.SPREAD_LABEL)
    if not (names := [nodes.names[row] for row in np.flatnonzero(allowed).tolist()]):
        return
    others = [failure.rejection for failure in failed if (failure.nodes & allowed).any()]
    causes = some(list(dict.fromkeys(plain(one.reason, one.code) for one in others)), separator="; ")
    note = f"Its spread constraints allow the pod only on {some(names)}, where something else stops it: {causes}."
    hard = (rule for rule in pod.spec.topology_spread_constraints if rule.when_unsatisfiable == "DoNotSchedule")
    if _failing(cluster, failed, Code.TAINT)[allowed].all() and any(one.node_taints_policy == "Ignore" for one in hard):
        note += " With nodeTaintsPolicy: Honor, a constraint leaves out the nodes whose taints keep the pod away."
    yield note
