"""Flags that several commands share."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from scheduler_core.errors import BadInput
from scheduler_core.sources.kube.target import Target

LOOPBACK = "127.0.0.1"


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        # An abbreviation that works today would break on the day that a flag is added.
        super().__init__(prog=f"berth {command}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")

    def add_cluster(self, required: bool = False) -> "argparse._MutuallyExclusiveGroup":
        cluster = self.add_mutually_exclusive_group(required=required)
        cluster.add_argument("--kubeconfig", type=path, metavar="FILE", help="use the cluster that this file names")
        cluster.add_argument("--in-cluster", action="store_true", help="use the pod's service account")
        self.add_argument("--context", metavar="NAME", help="a context of the kubeconfig, if not its current one")
        return cluster

    def add_scheduling(self) -> None:
        self.add_argument("--observe", action="store_true", help="explain, and write nothing to the cluster")
        self.add_argument("--policy", metavar="FILE|PRESET", help="a KubeSchedulerConfiguration, or a preset's name")
        self.add_argument(
            "--replace-default-scheduler",
            action="store_true",
            help="allow the profile default-scheduler and the Lease kube-scheduler",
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


def target_of(arguments: argparse.Namespace) -> Target | None:
    if arguments.context is not None and not arguments.kubeconfig:
        raise BadInput("--context needs --kubeconfig.")
    if arguments.kubeconfig and not arguments.context and arguments.kubeconfig.is_file():  # A pipe reads only once.
        from scheduler_core.sources.kube.kubeconfig import read_context

        # Settled once, so that a later `kubectl config use-context` redirects neither Berth nor its fix commands.
        with suppress(ValueError, OSError):  # Connecting reports what is wrong with the file.
            arguments.context = read_context(arguments.kubeconfig, None).name
    if arguments.kubeconfig or arguments.in_cluster:
        return Target(arguments.kubeconfig, arguments.context, arguments.in_cluster)
    return None
