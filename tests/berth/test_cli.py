import json
import subprocess
import sys

import pytest

from berth.cli import COMMANDS
from tests.builders import node, pod
from tests.commands import complaint, run_berth

HEAVY = {"django", "celery", "kubernetes"}


def packages_imported_by(*arguments, cwd):
    command = [sys.executable, "-X", "importtime", "-m", "berth", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True, cwd=cwd).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_explain_imports_nothing_that_only_a_server_needs(tmp_path):
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": [node("a"), pod("web")]}))

    imported = packages_imported_by("explain", "dump.json", cwd=tmp_path)

    assert "numpy" in imported
    assert not imported & HEAVY


def test_the_launcher_stays_small(tmp_path):
    assert not packages_imported_by("up", "--help", cwd=tmp_path) & (HEAVY | {"numpy"})


def test_help_lists_every_public_command():
    listed = {line.split()[0] for line in run_berth().stdout.splitlines() if line.startswith("  ")}
    assert listed == {name for name in COMMANDS if not name.startswith("_")}


@pytest.mark.parametrize("command", [["web"], ["worker", "--in-cluster"]])
def test_production_commands_have_no_default_database_or_secret(command):
    assert "needs DATABASE_URL, REDIS_URL, BERTH_SECRET_KEY" in complaint(run_berth(*command))


def test_migrate_does_not_fall_back_on_a_data_folder(tmp_path):
    assert "needs DATABASE_URL" in complaint(run_berth("migrate", env={"BERTH_DATA_DIR": str(tmp_path)}))
    assert not list(tmp_path.iterdir())


def test_a_django_command_on_a_mistyped_folder_names_it(tmp_path):
    done = run_berth("changepassword", "admin", env={"BERTH_DATA_DIR": str(tmp_path / "typo")})

    assert done.returncode == 2
    assert done.stderr.startswith(f"berth: Cannot use the database {tmp_path / 'typo'}")


def test_a_wrong_url_is_named_and_not_repeated():
    said = complaint(run_berth("migrate", env={"DATABASE_URL": "mysql://berth:hunter2@127.0.0.1/berth"}))

    assert "DATABASE_URL" in said
    assert "hunter2" not in said


def test_behind_a_tls_proxy_the_deployment_checks_are_clean(tmp_path):
    env = {"BERTH_URL": "https://berth.example.com", "BERTH_DATA_DIR": str(tmp_path)}

    done = run_berth("check", "--deploy", "--fail-level=WARNING", env=env)

    assert (done.returncode, done.stdout) == (0, "System check identified no issues (0 silenced).\n"), done.stderr
