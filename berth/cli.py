"""The `berth` command. It imports only what the chosen command needs, as Django and `kubernetes` take seconds."""

import os
import sys
from collections.abc import Iterable
from importlib import import_module

from berth.terminal import printable
from scheduler_core.errors import BadInput

# Each module has `main(argv) -> int`. A command without a summary is the launcher's own.
COMMANDS = {
    "up": ("berth.commands.up", "Run the scheduler and its dashboard, on a demo cluster or on yours"),
    "explain": ("berth.explain.command", "Say why each pending pod is pending, from files or from a cluster"),
    "simulate": ("berth.simulate.command", "Say what a deploy, a drain, an upgrade or an outage would lead to"),
    "capacity": ("berth.commands.capacity", "Say what each pool has, uses and strands, and which nodes could go"),
    "dump": ("berth.commands.dump", "Print all that Berth reads of a cluster, without its secrets"),
    "web": ("berth.commands.web", "Serve the dashboard (production)"),
    "worker": ("berth.commands.worker", "Run a scheduler (production)"),
    "migrate": ("berth.commands.migrate", "Create or upgrade the database, and the first admin (production)"),
    "doctor": ("berth.commands.doctor", "Check the cluster, the permissions, the database and the broker"),
    "_web": ("berth.launcher.web", ""),
    "_worker": ("berth.launcher.worker", ""),
}

KUBECTL_COMMANDS = ("explain", "simulate", "capacity", "dump")  # Those that only read.
_KUBECTL_FLAGS = ("--kubeconfig", "--context", "--namespace", "-n")  # Each takes a value.

BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Berth does no linear algebra, and idle threads spin at first.
    try:
        return _run(name, arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        from dashboard.data_folder import DataFolder
        from scheduler_core.full_disk import full_disk_behind

        if problem := full_disk_behind(error, DataFolder.current().path):
            return complain(BadInput(f"{problem} Free some space, and try again."))
        if isinstance(error, BadInput):
            return complain(error)
        raise


def kubectl_plugin() -> int:
    """`kubectl berth`, which kubectl finds on the path as `kubectl-berth`."""
    from berth.arguments import KUBECTL_PLUGIN, Parser

    Parser.program, arguments, at = KUBECTL_PLUGIN, sys.argv[1:], 0
    while at < len(arguments) and arguments[at].startswith("-"):  # As for kubectl, flags may precede the command.
        at += 2 if arguments[at] in _KUBECTL_FLAGS else 1
    if arguments == ["--version"]:
        return main(arguments)
    if at >= len(arguments) or arguments[at] == "help":
        print(
            f"usage: {KUBECTL_PLUGIN} COMMAND [--context NAME] [-n NAMESPACE] [--help]\n\n"
            f"Asks Berth about kubectl's current context. Nothing is written to the cluster.\n\n"
            f"{_summaries(KUBECTL_COMMANDS)}"
        )
        return 0
    if (name := arguments.pop(at)) not in KUBECTL_COMMANDS:
        return complain(BadInput(f"{KUBECTL_PLUGIN} has no command {name}, only {', '.join(KUBECTL_COMMANDS)}."))
    return main([name, *arguments])


def complain(error: BadInput) -> int:
    print("berth:", printable(" ".join(str(error).splitlines())), file=sys.stderr, flush=True)
    return BAD_INPUT


def _run(name: str, arguments: list[str]) -> int:
    if name in ("-h", "--help"):
        print(_usage())
    elif name == "--version":
        from importlib.metadata import version

        print("berth", version("berth-scheduler"))
    elif name in COMMANDS:
        status: int = import_module(COMMANDS[name][0]).main(arguments)
        return status
    else:
        from berth.processes.startup import run_django_command

        run_django_command([name, *arguments])
    return 0


def _summaries(names: Iterable[str]) -> str:
    return "\n".join(f"  {name:<10}{COMMANDS[name][1]}" for name in names if COMMANDS[name][1])


def _usage() -> str:
    return (
        f"usage: berth COMMAND [--help]\n\nBerth is a Kubernetes scheduler that shows its work.\n\n"
        f"{_summaries(COMMANDS)}\n\n"
        "Django's commands, such as changepassword, work too: `berth help` lists them."
    )
