"""Checks the database, the broker, the policy, plugins, the cluster and each permission, and says what to mend."""

import argparse
import os
from collections.abc import Generator, Iterator
from typing import NamedTuple

import django
import django.db
from django.conf import settings

from berth.arguments import Parser, path, target_of
from berth.processes.startup import unapplied_migrations
from dashboard.data_folder import DataFolder
from dashboard.owner import DEMO, DataOwner, WrongOwner
from scheduler_core.errors import BadInput, first_line
from scheduler_core.full_disk import full_disk_at
from scheduler_core.objects.releases import nearest_release, unknown_release_warning
from scheduler_core.plugins.installed import discovery
from scheduler_core.plugins.registry import installed_names
from scheduler_core.policy.loading import Policy, load_policy
from scheduler_core.sources.kube.checks import identify, missing_permissions
from scheduler_core.sources.kube.target import Target


class Finding(NamedTuple):
    subject: str
    text: str
    remedy: str = ""  # Only where something is wrong.
    fatal: bool = True  # Whether Berth cannot run until the remedy is applied.


def main(argv: list[str]) -> int:
    parser = Parser("doctor", __doc__)
    parser.add_cluster()
    parser.add_scheduling()
    parser.add_argument("--data-dir", type=path, metavar="DIR", help="the data folder of `berth up`")
    failed = False
    for finding in _examine(parser.parse_args(argv)):
        verdict = ("FAIL" if finding.fatal else "warn") if finding.remedy else "ok"
        print(f"{verdict:<5}{finding.subject:<13}{finding.text}", flush=True)
        if finding.remedy:
            print(f"{'':<18}{finding.remedy}")
            failed |= finding.fatal
    return int(failed)


def _examine(arguments: argparse.Namespace) -> Iterator[Finding]:
    target = target_of(arguments)
    cluster, owner, version = _cluster(target) if target else (None, DEMO, "")
    os.environ["BERTH_DATA_DIR"] = str(arguments.data_dir or DataFolder.current(owner).path)
    django.setup()
    has_tables = yield from _database()
    yield _broker()
    if settings.DATABASE_URL and not os.environ.get("BERTH_SECRET_KEY"):
        yield Finding("secret key", "Not set.", "Set BERTH_SECRET_KEY to the output of `openssl rand -hex 32`.")
    policy = yield from _policy(arguments, has_tables)
    yield from _installed_plugins(policy)
    if target and cluster:
        yield cluster
        if not cluster.remedy:
            yield _release(version)
            if settings.DATABASE_URL and has_tables:
                yield from _ownership(owner)
            yield from _permissions(target, policy, arguments.observe)
    else:
        print("No cluster was checked. Name one with --kubeconfig or --in-cluster.")


def _cluster(target: Target) -> tuple[Finding, DataOwner, str]:
    """Also returns the server's version."""
    try:
        identity = identify(target)
    except BadInput as error:
        remedy = f"Check the server, the certificates and the credential of {target}."
        return Finding("cluster", str(error), remedy), DEMO, ""
    if identity.problem:
        finding = Finding("cluster", identity.problem, f"Check that {identity.server} is up, and open to this host.")
    else:
        finding = Finding("cluster", f"Kubernetes {identity.version} at {identity.server}")
    return finding, DataOwner("cluster", identity.server, identity.uid), identity.version


def _release(version: str) -> Finding:
    if warning := unknown_release_warning(version):
        remedy = "Use a Berth that knows this release, or first compare the two schedulers with --observe."
        return Finding("release", warning, remedy, fatal=False)
    return Finding("release", f"Berth decides as kube-scheduler {nearest_release(version)} does")


def _installed_plugins(policy: Policy) -> Iterator[Finding]:
    in_use = {name for profile in policy.profiles.values() for name in profile.plugins}
    for name in discovery.listed():
        subject = f"{name}, of {discovery.package_of(name)}"
        if name not in installed_names():
            yield Finding(
                "plugin", f"{subject}, is ignored: the name is taken.", "Rename its entry point.", fatal=False
            )
        elif fault := discovery.load(name).load_fault:
            text = f"{subject}, could not be loaded: {fault}."
            yield Finding("plugin", text, "Mend or remove the package.", fatal=name in in_use)
        else:
            yield Finding("plugin", subject)


def _ownership(owner: DataOwner) -> Iterator[Finding]:
    from berth.processes.shared_database import check_owner

    try:
        check_owner(owner)
    except WrongOwner as error:
        yield Finding("database", error.problem, error.remedy)


def _permissions(target: Target, policy: Policy, observe: bool) -> Iterator[Finding]:
    try:
        missing = missing_permissions(target, policy.election, observe)
    except BadInput as error:
        yield Finding("permissions", str(error), "Allow Berth to create selfsubjectaccessreviews, and ask again.")
        return
    for permission in missing:
        remedy = f"Add it to Berth's role. It is needed {permission.purpose}."
        yield Finding("permissions", f"May not {permission}.", remedy, fatal=not permission.optional_kind)
    if all(permission.optional_kind for permission in missing):
        yield Finding("permissions", f"All that is needed to {'observe' if observe else 'schedule'}")


def _database() -> Generator[Finding, None, bool]:
    """Returns whether its tables can be read."""
    folder = DataFolder.current()
    if not settings.DATABASE_URL and (problem := full_disk_at(folder.path)):
        yield Finding("disk", problem, "Free some space, or choose another --data-dir.")
    if not settings.DATABASE_URL and not folder.database.exists():
        yield Finding("database", f"None yet. `berth up` will create it in {folder.path}")
        return False
    try:
        unapplied = unapplied_migrations()
    except django.db.Error as error:
        remedy = "Check DATABASE_URL, and that the server is up." if settings.DATABASE_URL else "Restore a backup."
        yield Finding("database", first_line(error), remedy)
        return False
    if unapplied:
        yield Finding("database", f"{len(unapplied)} migrations are not applied.", "Run `berth migrate`.")
    else:
        connection = django.db.connection
        yield Finding("database", f"{connection.display_name} database {connection.settings_dict['NAME']}, up to date")
    return not unapplied


def _broker() -> Finding:
    import redis

    if not settings.REDIS_URL:
        if settings.DATABASE_URL:
            return Finding("broker", "REDIS_URL is not set.", "Set it to a Valkey or Redis server.")
        return Finding("broker", "The data folder")
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=5, socket_connect_timeout=5) as server:
            server.ping()
    except (redis.RedisError, ValueError) as error:
        return Finding("broker", first_line(error), "Check REDIS_URL, and that the server is up.")
    return Finding("broker", "REDIS_URL answers")


def _policy(arguments: argparse.Namespace, has_tables: bool) -> Generator[Finding, None, Policy]:
    """Returns the policy whose Lease is to be checked."""
    from scheduler_core.models import Worker
    from scheduler_core.models.policy import active_revision
    from scheduler_core.policy.loading import parse_policy
    from scheduler_core.worker.options import Options

    file = settings.BERTH_POLICY_FILE or arguments.policy
    revision = active_revision() if has_tables and not file else None
    options = Options(
        source=Worker.Source.CLUSTER,
        observe=arguments.observe,
        replace_default_scheduler=arguments.replace_default_scheduler,
        needs_election=bool(settings.DATABASE_URL),
    )
    try:
        policy = parse_policy(revision.document) if revision else load_policy(file or "default")
        options.check(policy)
    except BadInput as error:
        yield Finding(
            "policy", str(error), f"Activate a revision that mends {revision}." if revision else "Mend the file."
        )
        return load_policy("default")
    yield Finding("policy", f"{revision or file or 'The default preset'}, for {', '.join(policy.profiles)}")
    yield from (Finding("policy", warning) for warning in policy.warnings)
    return policy
