"""The launcher's web process."""

import os

from berth.launcher.launcher_pipe import LauncherPipe


def main(argv: list[str]) -> int:
    os.nice(10)  # It shares the machine with the loop, and a room full of open pages must not slow down binds.
    launcher_pipe = LauncherPipe(argv[0])
    assert launcher_pipe.listener

    from berth.processes.web import serve

    serve(launcher_pipe.listener)
    return 0
