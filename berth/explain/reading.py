"""The input of a command that judges a cluster once: files, a live cluster, or files as if applied to a cluster."""

import argparse
import gc
import sys
from collections.abc import Sequence
from contextlib import suppress

from berth.arguments import Parser, namespace_of, path, target_of
from berth.terminal import print_warnings
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump, read_dump
from scheduler_core.files.inputs import STANDARD_INPUT
from scheduler_core.objects.base import Object
from scheduler_core.objects.events import AutoscalerEvent
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import unknown_release_warning, version_among
from scheduler_core.objects.workloads import WorkloadRef
from scheduler_core.policy.foretelling import foretelling
from scheduler_core.policy.loading import Policy, load_policy
from scheduler_core.sources.kube.target import Target


def add_input(parser: Parser, namespace_help: str = "for manifests and names that give none") -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="dumps or manifests in JSON or YAML, folders of them, or - for stdin")
    add("--kubeconfig", type=path, metavar="FILE", help="read this cluster, and take any files as applied to it")
    add("--context", metavar="NAME", help="a context of the kubeconfig, if not its current one")
    parser.add_namespace(namespace_help)
    parser.add_kubernetes_version("the server's, or else the newest kubelet's")
    parser.set_defaults(in_cluster=False)


def policy_of(options: argparse.Namespace) -> Policy:
    policy = load_policy(options.policy)
    print_warnings(policy.warnings)
    return foretelling(policy)


def read_input(options: argparse.Namespace, namespace: str = "") -> Dump:
    """`namespace` is that of the objects in the files that name none."""
    if target := target_of(options):
        dump = read_cluster(target, options.files, namespace)
    elif not options.files and sys.stdin.isatty():
        raise BadInput("name a file or --kubeconfig, or pipe in `kubectl get nodes,pods --all-namespaces -o json`")
    else:
        dump = read_files(options.files or [STANDARD_INPUT], namespace=namespace)
    dump.set_server_version(options.kubernetes_version)
    if warning := unknown_release_warning(version_among(dump.objects)):
        print_warnings([warning])
    return dump


def read_for_simulation(options: argparse.Namespace) -> Dump:
    """Files that describe the cluster itself, as opposed to those applied to a live one, take no namespace."""
    dump = read_input(options, namespace_of(options) if target_of(options) else "")
    # Nodes go in order of name, so that the order of the input decides nothing.
    dump.objects.sort(key=lambda obj: (type(obj) is not Node, obj.name if type(obj) is Node else ""))
    spare_the_collector()
    if dump.forbidden:
        print(f"berth: the answer is incomplete without {', '.join(dump.forbidden)}", file=sys.stderr)
    return dump


def spare_the_collector() -> None:
    """All that was read stays, and so does most of what is made from it, so collections would find little."""
    gc.freeze()
    gc.set_threshold(100_000)


def read_files(paths: Sequence[str], beside: Sequence[Object] = (), namespace: str = "") -> Dump:
    dump = read_dump(paths, beside, namespace)
    print_warnings(dump.warnings)
    return dump


def read_cluster(target: Target, files: Sequence[str] = (), namespace: str = "", with_events: bool = False) -> Dump:
    from scheduler_core.sources.kube.checks import list_everything  # It imports `kubernetes`, which takes seconds.

    listing = list_everything(target, with_events)
    if listing.undecodable:
        print(f"berth: left out {listing.undecodable} object(s) that could not be decoded", file=sys.stderr)
    dump = read_files(files, listing.objects, namespace) if files else Dump([], set())
    dump.objects = list({(type(obj), obj.key): obj for obj in (*listing.objects, *dump.objects)}.values())
    dump.kinds |= {kind.__name__ for kind in KINDS} - {*listing.forbidden_kinds, *listing.failed_kinds}
    dump.set_server_version(listing.server_version)
    dump.forbidden = listing.forbidden_kinds
    dump.autoscaler_events += listing.autoscaler_events
    dump.written_templates = {**listing.written_templates, **dump.written_templates}
    return dump


def kubectl_flags(options: argparse.Namespace) -> tuple[str, ...]:
    target = target_of(options)
    return target.kubectl_flags if target else ()


def live_events(options: argparse.Namespace, pod: Pod) -> list[AutoscalerEvent]:
    if pod.metadata.uid and (target := target_of(options)):
        from scheduler_core.sources.kube.object_events import read_autoscaler_events

        with suppress(BadInput):  # No verdict depends on events, so a user who may not list them still gets one.
            return read_autoscaler_events(target, pod)
    return []


def live_failed_create(options: argparse.Namespace, ref: WorkloadRef) -> str:
    if target := target_of(options):
        from scheduler_core.sources.kube.object_events import read_failed_create

        return read_failed_create(target, ref)
    return ""
