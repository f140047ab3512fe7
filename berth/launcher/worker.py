"""The launcher's worker, which also prepares the data folder."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import django

from berth.arguments import target_of
from berth.commands.up import PIPED_DUMP, parse
from berth.launcher.launcher_pipe import LauncherPipe
from berth.processes.startup import create_first_user, migrate
from dashboard.data_folder import DataFolder
from dashboard.owner import DEMO, DataOwner

if TYPE_CHECKING:
    from scheduler_core.files.dump import Dump
    from scheduler_core.worker.runtime import Runtime


def main(argv: list[str]) -> NoReturn:
    launcher_pipe = LauncherPipe(argv[0])
    arguments = parse(argv[1:])
    owner, dump = _look_at_cluster(arguments)

    folder = DataFolder.current(owner)
    os.environ["BERTH_DATA_DIR"] = str(folder.path)
    folder.create()
    with folder.lock():
        folder.claim(owner)
        django.setup()
        migrate()

        from berth.processes.worker import run_to_the_end
        from scheduler_core.models import Worker

        Worker.objects.all().delete()  # Earlier workers of this folder have ended, or the lock would be theirs.
        runtime = _runtime(arguments, owner, dump)
        how_to_log_in = create_first_user(random_password=not arguments.no_random_password)
        notes = [_describe(owner, runtime.options.observe), f"Its data is in {folder.path}", how_to_log_in]
        launcher_pipe.tell({"folder": str(folder.path), "notes": [note for note in notes if note]})
        run_to_the_end(runtime, launcher_pipe.listener, supervised=True)


def _look_at_cluster(arguments: argparse.Namespace) -> "tuple[DataOwner, Dump | None]":
    """Refuses a wrong kubeconfig or dump before anything is created."""
    if target := target_of(arguments):
        from scheduler_core.sources.kube.checks import identify

        identity = identify(target)
        return DataOwner("cluster", identity.server, identity.uid), None
    if arguments.dump:
        from berth.explain.reading import read_files

        names = ", ".join(sorted("from standard input" if f == "-" else str(Path(f).resolve()) for f in arguments.dump))
        dump = read_files([os.environ[PIPED_DUMP] if f == "-" else f for f in arguments.dump])
        dump.set_server_version(arguments.kubernetes_version)
        return DataOwner("dump", names), dump
    return DEMO, None


def _runtime(arguments: argparse.Namespace, owner: DataOwner, dump: "Dump | None") -> "Runtime":
    from berth.launcher.sandbox import sandbox_runtime
    from berth.processes.worker import cluster_runtime
    from scheduler_core.models import Worker
    from scheduler_core.worker.options import Options

    options = Options(
        source=Worker.Source(owner.source),
        cluster=owner.address,
        observe=arguments.observe,
        replace_default_scheduler=arguments.replace_default_scheduler,
    )
    if target := target_of(arguments):
        return cluster_runtime(target, arguments.policy, options)
    return sandbox_runtime(dump, arguments.policy, options)


def _describe(owner: DataOwner, observe: bool) -> str:
    if owner == DEMO:
        return "It runs a demo cluster in memory. For a real one, add --kubeconfig FILE --observe."
    return f"It observes {owner}, and changes nothing." if observe else f"It schedules pods in {owner}."
