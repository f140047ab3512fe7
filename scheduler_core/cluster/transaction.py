"""The one way to try something on a cluster: make the changes, look, and then keep them or undo them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scheduler_core.cluster.changes import ChangeLog


class Transaction:
    def __init__(self) -> None:
        self.kept = False

    def keep(self) -> None:
        """The changes stay, unless a transaction around this one is undone."""
        self.kept = True


class UndoLog:
    """While a transaction is open, each change to the cluster records the step that reverses it."""

    def __init__(self, changes: ChangeLog) -> None:
        self.recording = False
        self.undoing = False
        self._changes = changes
        self._steps: list[Callable[[], object]] = []

    def record(self, step: Callable[[], object]) -> None:
        self._steps.append(step)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        transaction, nested, start, version = Transaction(), self.recording, len(self._steps), self._changes.version
        self.recording = True
        try:
            yield transaction
        except BaseException:
            transaction.kept = False
            raise
        finally:
            if not transaction.kept:
                self.recording, self.undoing = False, True
                while len(self._steps) > start:
                    self._steps.pop()()
                self.undoing = False
                self._changes.rewind(version)
            self.recording = nested
            if not nested:
                self._steps.clear()
