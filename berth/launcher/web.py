"""The launcher's web process."""

import os

from berth.launcher.launcher_pipe import LauncherPipe


def main(argv: list[str]) -> int:
    launcher_pipe = LauncherPipe(argv[0])
    assert launcher_pipe.listener

    # What needs no settings is imported while the worker prepares the data folder.
    import django.contrib.admin  # noqa: F401

    from berth.processes.web import serve

    os.environ["BERTH_DATA_DIR"] = launcher_pipe.hear()
    os.nice(10)  # It shares the machine with the loop, and a room full of open pages must not slow down binds.
    serve(launcher_pipe.listener)
    return 0
