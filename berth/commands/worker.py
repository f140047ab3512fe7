"""Runs a scheduler. Any number may share one database and one broker: the holder of the Lease alone binds."""

import logging
import time
from typing import NoReturn

import django
import django.db

from berth.arguments import Parser, target_of
from berth.processes.listening import listen
from berth.processes.startup import exit_on_sigterm, require_production_settings, unapplied_migrations
from dashboard.owner import DataOwner
from scheduler_core.errors import BadInput, first_line
from scheduler_core.sources.kube.permissions import IDENTIFY
from scheduler_core.sources.kube.target import Target

RETRY_SECONDS = 1

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> NoReturn:
    parser = Parser("worker", __doc__)
    parser.add_cluster(required=True)
    parser.add_scheduling()
    parser.add_host()
    parser.add_metrics_port()
    arguments = parser.parse_args(argv)
    target = target_of(arguments)
    assert target
    require_production_settings("worker")
    exit_on_sigterm()
    metrics = (
        None if arguments.metrics_port is None else listen(arguments.host, arguments.metrics_port, "--metrics-port")
    )
    django.setup()

    from berth.processes.shared_database import claim_database
    from berth.processes.worker import cluster_runtime, run_to_the_end
    from scheduler_core.models import Worker
    from scheduler_core.worker.early_loop import EarlyLoop
    from scheduler_core.worker.options import Options

    owner = _wait_for_cluster(target)
    options = Options(
        source=Worker.Source.CLUSTER,
        cluster=owner.address,
        observe=arguments.observe,
        replace_default_scheduler=arguments.replace_default_scheduler,
        needs_election=True,
    )
    _wait_for_database()
    claim_database(owner)
    run_to_the_end(cluster_runtime(EarlyLoop(target, arguments.observe), arguments.policy, options), metrics)


def _wait_for_cluster(target: Target) -> DataOwner:
    """Only a server that is up can tell which cluster it is. From inside, most clusters have the same address."""
    from scheduler_core.sources.kube.checks import identify
    from scheduler_core.sources.kube.watcher import DENIALS_AT_START

    said, denials = "", 0
    while not (identity := identify(target)).uid:
        denials = 0 if identity.problem else denials + 1
        if denials >= DENIALS_AT_START:
            raise BadInput(f"The worker's role must allow `{IDENTIFY}`, {IDENTIFY.purpose}.")
        if identity.problem and identity.problem != said:
            logger.warning("The worker waits for the cluster: %s", said := identity.problem)
        time.sleep(RETRY_SECONDS)
    return DataOwner("cluster", identity.server, identity.uid)


def _wait_for_database() -> None:
    """It holds the policy. At an install or an upgrade, the migration may be running at this very time."""
    said = ""
    while problem := _database_problem():
        if problem != said:
            logger.warning("The worker waits for the database: %s", said := problem)
        time.sleep(RETRY_SECONDS)


def _database_problem() -> str:
    try:
        return "it needs `berth migrate`." if unapplied_migrations() else ""
    except django.db.Error as error:
        django.db.connection.close()
        return first_line(error)
