"""Starting, stopping and waiting."""

import contextlib
import os
import signal
import socket
import subprocess
import time

PATIENCE = 90


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=PATIENCE, every=0.05):
    """Returns the condition's first true result, or fails the test."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still {result!r} after {seconds} s")
        time.sleep(every)
    return result


class Process:
    """A program and its children, in a process group of their own. `env` is added to the environment."""

    def __init__(self, command, log, env=None, **options):
        self.log = log
        with log.open("ab") as output:
            self.popen = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=os.environ | (env or {}),
                start_new_session=True,
                **options,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def wait_until(self, condition, seconds=PATIENCE):
        """As `wait_for`, but fails at once, with the program's output, if it exits."""

        def holds():
            assert self.running, f"{self.popen.args[0]} exited with {self.popen.returncode}:\n{self.output[-4000:]}"
            return condition()

        return wait_for(holds, seconds)

    def signal_all(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def stop(self):
        """Asks it to stop, and returns its exit status."""
        self.popen.terminate()
        return self.popen.wait(PATIENCE)

    def kill(self):
        if self.popen.returncode is None:  # Once it is reaped, its id may be another's.
            self.signal_all(signal.SIGKILL)
            self.popen.wait()
