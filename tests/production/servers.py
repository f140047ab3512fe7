"""A real PostgreSQL and a real Valkey on loopback, which a test may stop and start again."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis

from tests.support.processes import Process, free_port
from tests.support.programs import program

NOBODY = 65534


class Postgres:
    def __init__(self):
        self.port = free_port()
        self._numbers = itertools.count()
        self._process = None
        # PostgreSQL refuses to run as root, and no other user can read root's cache or pytest's folders.
        self._as_user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="berth-postgres-"))
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._programs = program("postgres", self.folder if self._as_user else None).parent
            if self._as_user:
                os.chown(self.folder, NOBODY, NOBODY)
            flags = ["--username=berth", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale"]
            self.run("initdb", *flags, self.folder / "data")
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, name, *arguments):
        command = [self._programs / name, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=self.folder, **self._as_user).stdout

    def start(self):
        if not self._process:
            settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
            command = [self._programs / "postgres", "-D", self.folder / "data", f"--port={self.port}", *settings]
            self._process = Process(command, self.folder / "log", cwd=self.folder, **self._as_user)
            self._process.wait_until(self._answers)

    def stop(self):
        if self._process:
            self._process.popen.send_signal(signal.SIGINT)  # Ends every session without waiting for it.
            self._process.popen.wait()
            self._process = None

    def url(self, database="postgres"):
        return f"postgres://berth@127.0.0.1:{self.port}/{database}"

    def query(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def create_database(self, template="template1"):
        name = f"berth{next(self._numbers)}"
        self.query(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError):
            return self.query("SELECT 1")


class Valkey:
    def __init__(self, folder):
        self.folder, self._port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self.client = redis.Redis.from_url(self.url)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.stop()

    def start(self):
        flags = ["--bind", "127.0.0.1", "--port", self._port, "--save", "", "--dir", self.folder]
        self._process = Process([program("valkey-server"), *flags], self.folder / "valkey.log")
        self._process.wait_until(self._answers)

    def stop(self):
        self._process.kill()

    def listeners(self, pattern):
        """Each channel that matches, with its number of subscribers."""
        return self.client.pubsub_numsub(*self.client.pubsub_channels(pattern))

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()
