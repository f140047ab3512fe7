"""The launcher's web process."""

import os

from dashboard.launcher.tether import Tether


def main(argv: list[str]) -> int:
    tether = Tether(argv[0])
    assert tether.listener

    # What needs no settings is imported while the worker prepares the data folder.
    import django.contrib.admin  # noqa: F401

    from dashboard.serving import serve

    os.environ["BERTH_DATA_DIR"] = tether.hear()
    os.nice(10)  # It shares the machine with the loop, and a room full of open pages must not slow down binds.
    serve(tether.listener)
    return 0
