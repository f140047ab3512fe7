"""The launcher's worker, which also prepares the data folder."""

import argparse
import gc
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import django
from django.conf import settings

from berth.arguments import target_of
from berth.commands.up import PIPED_DUMP, parse
from berth.launcher.launcher_pipe import LauncherPipe
from berth.processes.startup import create_first_user, migrate
from dashboard.data_folder import DataFolder
from dashboard.owner import DEMO, DataOwner

if TYPE_CHECKING:
    from berth.launcher.head_start import HeadStart
    from scheduler_core.files.dump import Dump
    from scheduler_core.worker.early_loop import EarlyLoop
    from scheduler_core.worker.options import Options
    from scheduler_core.worker.runtime import Runtime


def main(argv: list[str]) -> NoReturn:
    gc.disable()  # Until the loop starts. Imports make many objects, and little garbage.
    launcher_pipe = LauncherPipe(argv[0])
    arguments = parse(argv[1:])
    owner, dump = _look_at_cluster(arguments)

    folder = DataFolder.current(owner)
    os.environ["BERTH_DATA_DIR"] = str(folder.path)
    folder.create()
    with folder.lock():
        folder.claim(owner)
        early = _start_connecting(arguments)
        options = _options(arguments, owner)
        with _head_start(arguments, options, folder, early) as head_start:
            if head_start:
                head_start.wait()
            _prepare_database()
            runtime = head_start.runtime() if head_start else _runtime(arguments, options, dump, early)
            if not (head_start and head_start.stopping):  # No one would be shown the password.
                how_to_log_in = create_first_user(random_password=not arguments.no_random_password)
                notes = [_describe(owner, runtime), f"Its data is in {folder.path}", how_to_log_in]
                launcher_pipe.tell({"folder": str(folder.path), "notes": [note for note in notes if note]})

            from berth.processes.worker import run_to_the_end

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


def _start_connecting(arguments: argparse.Namespace) -> "EarlyLoop | None":
    if not (target := target_of(arguments)):
        return None
    from scheduler_core.worker.early_loop import EarlyLoop

    return EarlyLoop(target, arguments.observe)


def _options(arguments: argparse.Namespace, owner: DataOwner) -> "Options":
    from scheduler_core.worker.options import Options

    return Options(
        source=owner.source,
        cluster=owner.address,
        observe=arguments.observe,
        replace_default_scheduler=arguments.replace_default_scheduler,
    )


def _head_start(
    arguments: argparse.Namespace, options: "Options", folder: DataFolder, early: "EarlyLoop | None"
) -> "AbstractContextManager[HeadStart | None]":
    if not early or options.observe or settings.BERTH_POLICY_FILE or folder.database.stat().st_size:
        return nullcontext()
    from berth.launcher.head_start import HeadStart

    return HeadStart(early, arguments.policy, options)


def _prepare_database() -> None:
    django.setup()
    migrate()

    from scheduler_core.models import Worker

    Worker.objects.all().delete()  # Earlier workers of this folder have ended, or the lock would be theirs.


def _runtime(
    arguments: argparse.Namespace, options: "Options", dump: "Dump | None", early: "EarlyLoop | None"
) -> "Runtime":
    if early:
        from berth.processes.worker import cluster_runtime

        return cluster_runtime(early, arguments.policy, options)
    from berth.launcher.sandbox import sandbox_runtime

    return sandbox_runtime(dump, arguments.policy, options)


def _describe(owner: DataOwner, runtime: "Runtime") -> str:
    if owner == DEMO:
        return "It runs a demo cluster in memory. For a real one, add --kubeconfig FILE --observe."
    if runtime.options.observe:
        return f"It observes {owner}, and changes nothing."
    if (leader := runtime.loop.source.status.leader) not in ("", runtime.name):
        return f"It stands by, and will schedule pods in {owner} once {leader} gives up the Lease."
    return f"It schedules pods in {owner}."
