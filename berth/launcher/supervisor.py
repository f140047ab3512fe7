"""Starts the two children, restarts one that crashes, and ends them. It imports nothing large."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

from berth.cli import BAD_INPUT
from scheduler_core.signals import on_second_signal

QUIET_STOP_SECONDS = 1.5  # A stop that takes longer says what it waits for.
WEB_STOP_SECONDS = 5
POLL_SECONDS = 0.2
MOST_CRASHES, CRASH_WINDOW_SECONDS = 3, 60
TERMINAL = "_BERTH_TERMINAL"  # A descriptor of the launcher's standard input, if that is a terminal.


class Child:
    def __init__(self, command: str, arguments: list[str], listener: socket.socket | None) -> None:
        self.name = command.lstrip("_")
        self._descriptors = [listener.fileno()] if listener else []
        if TERMINAL in os.environ:
            self._descriptors.append(int(os.environ[TERMINAL]))
        # -P keeps the working directory, and whatever Python files lie there, off the import path.
        self._command = [sys.executable, "-P", "-m", "berth", command, str(listener.fileno() if listener else -1)]
        self._command += arguments
        self._crashes: deque[float] = deque(maxlen=MOST_CRASHES)
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=self._descriptors, bufsize=0
        )

    def hear(self) -> Any:
        """None if it ended without a word."""
        assert self.process.stdout
        return json.loads(self.process.stdout.readline() or "null")

    def dismiss(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(seconds, 0))
        return self.process.poll() is not None

    def deserves_restart(self) -> bool:
        self._crashes.append(now := time.monotonic())
        looping = len(self._crashes) == MOST_CRASHES and now - self._crashes[0] < CRASH_WINDOW_SECONDS
        return self.process.returncode != BAD_INPUT and not looping


class Supervisor:
    def __init__(self, arguments: list[str], pages: socket.socket, metrics: socket.socket | None) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):  # A script's `berth up &` inherits SIGINT as ignored.
            signal.signal(number, signal.default_int_handler)
        if os.isatty(0):
            os.environ[TERMINAL] = str(os.dup(0))
        self._worker = Child("_worker", arguments, metrics)
        self._children, self._pages = [self._worker], pages

    def run(self, address: str) -> int:
        try:
            if (ready := self._worker.hear()) is None:
                return _status_of(self._worker)
            os.environ["BERTH_DATA_DIR"] = ready["folder"]
            self._children.append(Child("_web", [], self._pages))
            print(f"Berth is at {address}", *ready["notes"], "Ctrl-C stops it.", sep="\n", flush=True)
            while True:
                child = self._wait_for_exit()
                if not child.deserves_restart():
                    return _status_of(child)
                _say(f"The {child.name} process ended with status {child.process.returncode}, and is started again.")
                child.start()
        except KeyboardInterrupt:
            return 0
        finally:
            self._stop()

    def _wait_for_exit(self) -> Child:
        while True:
            for child in self._children:
                if child.process.poll() is not None:
                    return child
            time.sleep(POLL_SECONDS)

    def _stop(self) -> None:
        """The worker gets as long as it needs: each step of its stop gives up on a server that does not answer."""
        on_second_signal(self._kill)
        web_deadline = time.monotonic() + WEB_STOP_SECONDS
        for child in self._children:
            child.dismiss()
        if not self._worker.ends_within(QUIET_STOP_SECONDS):
            _say("Waiting for the worker to store its decisions and send its events. Another Ctrl-C stops it at once.")
            self._worker.process.wait()
        for child in self._children:
            if not child.ends_within(web_deadline - time.monotonic()):
                _say(f"The {child.name} process did not stop in time, and is killed.")
                child.process.kill()
                child.process.wait()

    def _kill(self) -> None:
        _say("Stopping at once. Decisions that are not stored and events that are not sent are lost.")
        for child in self._children:
            child.process.kill()


def _status_of(child: Child) -> int:
    if (status := child.process.wait()) == BAD_INPUT:
        return status  # It has said why.
    _say(f"The {child.name} process ended with status {status}, and Berth cannot go on without it.")
    return 1


def _say(text: str) -> None:
    print("berth:", text, file=sys.stderr, flush=True)
