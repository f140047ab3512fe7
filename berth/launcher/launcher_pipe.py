"""A child's end of its pipes to the launcher."""

import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from berth.launcher.supervisor import TERMINAL

ORPHAN_SECONDS = 30


class LauncherPipe:
    """The pipe closes however the launcher ends, even when it is killed, so every child then stops."""

    def __init__(self, descriptor: str) -> None:
        self.listener = socket.socket(fileno=int(descriptor)) if int(descriptor) >= 0 else None
        self._launcher = os.getppid()
        # The pipes move aside, so that a credential plugin talks to the user's terminal and not to the launcher.
        self._incoming, self._outgoing = os.dup(0), os.dup(1)
        os.dup2(int(os.environ.pop(TERMINAL, 0)) or os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(sys.stderr.fileno(), 1)
        # Ctrl-C and a closing terminal reach the whole process group. They are the launcher's to handle.
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)  # A plugin would inherit SIG_IGN, and so survive Ctrl-C.
        threading.Thread(target=self._listen, name="launcher_pipe", daemon=True).start()

    def tell(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # The launcher has ended, and so this process is about to stop.
            os.write(self._outgoing, json.dumps(message).encode() + b"\n")

    def _listen(self) -> None:
        os.read(self._incoming, 1)  # The launcher never writes, so this returns when the pipe closes.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        while os.getppid() == self._launcher:  # While the launcher lives, it decides how long a stop may take.
            time.sleep(0.5)
        time.sleep(ORPHAN_SECONDS)
        os._exit(1)
