"""Running a command as a user does, and looking at what it leaves."""

import contextlib
import os
import sqlite3
import subprocess

from tests.support.berth import BERTH


def run_berth(*arguments, env=None, **options):
    command = [BERTH, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=120, **options)


def complaint(done):
    """The one line with which a command refused its input."""
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done
    return done.stderr


def query(berth, sql):
    """Of the database of a `berth up`."""
    with contextlib.closing(sqlite3.connect(berth.data_dir / "berth.sqlite3", timeout=60, isolation_level=None)) as db:
        return db.execute(sql).fetchall()


def children_of(process):
    """Process ids by the launcher's name for each."""
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True)
    rows = [line.split() for line in listing.splitlines()]
    mine = [row for row in rows if int(row[1]) == process.popen.pid]
    return {name: int(row[0]) for row in mine for name in ("web", "worker") if f"_{name}" in row}


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip() in ("", "Z")
