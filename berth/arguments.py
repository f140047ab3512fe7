"""Flags that several commands share."""

import argparse
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from scheduler_core.errors import BadInput
from scheduler_core.sources.kube.target import Target

if TYPE_CHECKING:
    from scheduler_core.sources.kube.kubeconfig import KubeContext
from scheduler_core.spelling import NAMESPACE_NAME

LOOPBACK = "127.0.0.1"
KUBECTL_PLUGIN = "kubectl berth"


class Parser(argparse.ArgumentParser):
    program = "berth"  # The name under which this process was started.

    def __init__(self, command: str, description: str | None) -> None:
        # An abbreviation that works today would break on the day that a flag is added.
        super().__init__(prog=f"{self.program} {command}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")

    def add_cluster(self, required: bool = False) -> "argparse._MutuallyExclusiveGroup":
        cluster = self.add_mutually_exclusive_group(required=required)
        cluster.add_argument("--kubeconfig", type=path, metavar="FILE", help="use the cluster that this file names")
        cluster.add_argument("--in-cluster", action="store_true", help="use the pod's service account")
        self.add_argument("--context", metavar="NAME", help="a context of the kubeconfig, if not its current one")
        return cluster

    def add_namespace(self, purpose: str) -> None:
        self.add_argument("-n", "--namespace", type=namespace, metavar="NS", help=purpose)
        self.add_argument(
            "-A",
            "--all-namespaces",
            action="store_true",
            help="ignore the context's namespace" if self.program == KUBECTL_PLUGIN else argparse.SUPPRESS,
        )

    def add_scheduling(self) -> None:
        self.add_argument("--observe", action="store_true", help="explain, and write nothing to the cluster")
        self.add_argument("--policy", metavar="FILE|PRESET", help="a KubeSchedulerConfiguration, or a preset's name")
        self.add_argument(
            "--replace-default-scheduler",
            action="store_true",
            help="allow the profile default-scheduler and the Lease kube-scheduler",
        )

    def add_kubernetes_version(self, default: str) -> None:
        self.add_argument(
            "--kubernetes-version",
            type=kubernetes_version,
            metavar="1.N",
            help=f"decide as this release's kube-scheduler does (default: {default})",
        )

    def add_no_random_password(self) -> None:
        self.add_argument(
            "--no-random-password",
            action="store_true",
            help="leave the first admin without a password, instead of printing one into a log",
        )

    def add_host(self) -> None:
        self.add_argument(
            "--host", default=LOOPBACK, help="the address to listen on, or :: for all (default: %(default)s)"
        )

    def add_port(self) -> None:
        self.add_argument("--port", type=port, default=8000, metavar="N", help="of the pages (default: %(default)s)")

    def add_metrics_port(self) -> None:
        self.add_argument("--metrics-port", type=port, metavar="N", help="serve Prometheus metrics, with no login")


def path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()  # A shell leaves the tilde of --flag=~/file.


def port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def namespace(text: str) -> str:
    if text and not NAMESPACE_NAME.fullmatch(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a namespace")
    return text


def kubernetes_version(text: str) -> str:
    from scheduler_core.objects.releases import minor_of

    if minor_of(text) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a version of Kubernetes, such as 1.35 or v1.35.2")
    return text


def target_of(arguments: argparse.Namespace) -> Target | None:
    if arguments.kubeconfig:
        first, others = arguments.kubeconfig, list[Path]()
    elif Parser.program == KUBECTL_PLUGIN and not arguments.in_cluster:
        first, *others = _kubeconfigs_of_kubectl()
    elif arguments.context is not None:
        raise BadInput("--context needs --kubeconfig.")
    else:
        return Target(in_cluster=True) if arguments.in_cluster else None
    target = Target(first, arguments.context, merged_with=tuple(others))
    if not arguments.context and (context := _context_of(target)):
        # Settled once, so that a later `kubectl config use-context` redirects neither Berth nor its fix commands.
        arguments.context = context.name
    return target._replace(context=arguments.context)


def namespace_of(arguments: argparse.Namespace) -> str:
    """That of `-n`. Without it `kubectl berth` takes the context's, and the answer is empty if that has none."""
    if arguments.all_namespaces:
        return ""
    if not arguments.namespace and Parser.program == KUBECTL_PLUGIN and (target := target_of(arguments)):
        return context.namespace if (context := _context_of(target)) else ""
    return arguments.namespace or ""


def _context_of(target: Target) -> "KubeContext | None":
    from scheduler_core.sources.kube.kubeconfig import read_context

    if target.kubeconfig and target.kubeconfig.is_file():  # A pipe reads only once.
        with suppress(ValueError, OSError):  # Connecting reports what is wrong with the file.
            return read_context(target.kubeconfig, target.context, target.merged_with)
    return None


def _kubeconfigs_of_kubectl() -> list[Path]:
    """Like kubectl, this passes over a file of KUBECONFIG that does not exist."""
    named = [Path(name) for name in dict.fromkeys(os.environ.get("KUBECONFIG", "").split(os.pathsep)) if name]
    wanted = named or [Path.home() / ".kube" / "config"]
    if not (found := [file for file in wanted if file.exists()]):
        raise BadInput(f"There is no {' or '.join(map(str, wanted))}. Set KUBECONFIG, or give --kubeconfig.")
    return found
