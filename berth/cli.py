"""The `berth` command. It imports only what the chosen command needs, as Django and `kubernetes` take seconds."""

import os
import sys
from importlib import import_module

from berth.terminal import printable
from scheduler_core.errors import BadInput

# Each module has `main(argv) -> int`. A command without a summary is the launcher's own.
COMMANDS = {
    "up": ("berth.commands.up", "Run the scheduler and its dashboard, on a demo cluster or on yours"),
    "explain": ("berth.explain.command", "Say why each pending pod is pending, from files or from a cluster"),
    "simulate": ("berth.simulate.command", "Say what a drain, an outage, more nodes or more pods would lead to"),
    "web": ("berth.commands.web", "Serve the dashboard (production)"),
    "worker": ("berth.commands.worker", "Run a scheduler (production)"),
    "migrate": ("berth.commands.migrate", "Create or upgrade the database, and the first admin (production)"),
    "doctor": ("berth.commands.doctor", "Check the cluster, the permissions, the database and the broker"),
    "_web": ("berth.launcher.web", ""),
    "_worker": ("berth.launcher.worker", ""),
}

BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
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


def _usage() -> str:
    commands = "".join(f"  {name:<10}{summary}\n" for name, (_, summary) in COMMANDS.items() if summary)
    return (
        f"usage: berth COMMAND [--help]\n\nBerth is a Kubernetes scheduler that shows its work.\n\n{commands}\n"
        "Django's commands, such as changepassword, work too: `berth help` lists them."
    )
