"""Runs the scheduler and its dashboard, with no other server to install. With no cluster named it runs a demo."""

import argparse
import os
from contextlib import ExitStack

from berth.arguments import Parser, path
from berth.launcher.supervisor import Supervisor
from berth.processes.listening import address_of, allow_host, listen

PIPED_DUMP = "_BERTH_PIPED_DUMP"


def parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser("up", __doc__)
    parser.add_cluster().add_argument(
        "--from", dest="dump", nargs="+", action="extend", metavar="FILE", help="load a dump; - is standard input"
    )
    parser.add_kubernetes_version("the dump's; only with --from")
    parser.add_scheduling()
    parser.add_host()
    parser.add_port()
    parser.add_metrics_port()
    parser.add_no_random_password()
    parser.add_argument("--data-dir", type=path, metavar="DIR", help="where the database is kept")
    arguments = parser.parse_args(argv)
    if arguments.kubernetes_version and not arguments.dump:
        parser.error("--kubernetes-version needs --from, since a cluster tells its own version")
    return arguments


def main(argv: list[str]) -> int:
    arguments = parse(argv)
    pages = listen(arguments.host, arguments.port)
    metrics = (
        None if arguments.metrics_port is None else listen(arguments.host, arguments.metrics_port, "--metrics-port")
    )
    allow_host(arguments.host)
    # These may be set for some other program, whose database must not be given Berth's tables.
    for name in ("DATABASE_URL", "REDIS_URL"):
        os.environ.pop(name, None)
    # Threads that share a GIL gain nothing from glibc's heap for each, and one heap reuses what the others have freed.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
    if arguments.data_dir:
        os.environ["BERTH_DATA_DIR"] = str(arguments.data_dir)
    with ExitStack() as cleanup:
        if "-" in (arguments.dump or ()):
            import tempfile

            from scheduler_core.files.inputs import read_inputs

            piped = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="berth-standard-input-"))
            piped.writelines(file.data for file in read_inputs(["-"]))
            piped.flush()
            os.environ[PIPED_DUMP] = piped.name
        return Supervisor(argv, pages, metrics).run(address_of(pages))
