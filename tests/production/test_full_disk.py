"""Berth on a small file system that really fills up."""

import contextlib
import os
import shutil
import subprocess

import pytest

from tests.builders import node, pod
from tests.commands import complaint, run_berth
from tests.production.deployment import Deployment
from tests.production.servers import NOBODY
from tests.production.workload import BOUND, leader, place
from tests.support.berth import Berth
from tests.support.programs import unavailable


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir()
    mounted = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], capture_output=True, text=True
    )
    if mounted.returncode:
        unavailable(f"a tmpfs cannot be mounted: {mounted.stderr}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "data") as folder:
        yield folder


def fill(disk, but=0):
    with (disk / "ballast").open("wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - but)


def test_pages_and_login_name_a_full_disk_while_pods_are_bound(tmp_path, disk, control_plane):
    control_plane.create_all([node("a"), huge := pod("huge", requests={"cpu": "64"})])
    said = f"The disk that holds {disk} is full"
    with Berth(tmp_path, f"--kubeconfig={control_plane.kubeconfig}") as berth:
        cookie = berth.wait_until_ready().log_in()
        berth.wait_until(lambda: "Insufficient cpu" in berth.page("/pods/", cookie))
        fill(disk)
        control_plane.delete(huge)
        place(control_plane, "web", 3)
        berth.wait_until(lambda: said in berth.page("/", cookie))

        page = berth.page("/", cookie)
        assert "silent" not in page and "nothing is being placed" not in page
        assert said in berth.page("/api/v1/", cookie)
        assert "Insufficient cpu" in berth.page("/pods/default/huge/", cookie)
        assert "the disk is full" in berth.request("/readyz").data.decode()
        refused = berth.send_login()
        assert (refused.status, said in refused.data.decode()) == (507, True)

        (disk / "ballast").unlink()
        berth.wait_until(lambda: "default/</span><wbr>web-2" in berth.page("/decisions/", cookie))
        berth.wait_until(lambda: said not in berth.page("/", berth.log_in()))


@pytest.mark.parametrize(("used_before", "room"), [(False, 0), (False, 4096), (False, 200_000), (True, 0)])
def test_a_start_on_a_full_disk_names_it_in_one_line(tmp_path, disk, used_before, room):
    if used_before:
        with Berth(tmp_path) as berth:
            berth.wait_until_ready().stop()
    fill(disk, but=room)
    said = complaint(run_berth("up", "--port=0", f"--data-dir={disk}"))
    assert f"The disk that holds {disk}" in said


def test_pages_name_postgresqls_full_disk(tmp_path, postgres, migrated_template, valkey, control_plane):
    """Only the decisions lie on the small disk, since PostgreSQL shuts down if its log has no room."""
    database = postgres.create_database(migrated_template)
    with (
        small_disk(postgres.folder / "small") as disk,
        Deployment(tmp_path, postgres, database, valkey, control_plane.kubeconfig) as deployment,
    ):
        os.chown(disk, NOBODY, NOBODY)
        deployment.query(f"CREATE TABLESPACE small LOCATION '{disk}'")
        deployment.query("ALTER TABLE scheduler_core_decisionrecord SET TABLESPACE small")
        fill(disk)
        control_plane.create(node("a"))
        web, _ = deployment.web(), leader(deployment)
        web.wait_until(lambda: web.status("/readyz") == 200)
        cookie = web.log_in()
        place(control_plane, "web", 3)
        web.wait_until(lambda: "The disk of the PostgreSQL server is full" in web.page("/", cookie))

        (disk / "ballast").unlink()
        web.wait_until(lambda: len(deployment.query(BOUND)) == 3 and "is full" not in web.page("/", cookie))
        deployment.query("ALTER TABLE scheduler_core_decisionrecord SET TABLESPACE pg_default")
        deployment.query("DROP TABLESPACE small")
