import pytest

from scheduler_core.worker import live
from scheduler_core.worker.app import app
from scheduler_core.worker.questions import tasks  # noqa: F401


class Broker:
    """Holds tasks until the test lets a worker run them, on the stage's cache."""

    def __init__(self):
        self.sent = []

    def send(self, name, arguments, **options):
        self.sent.append((name, arguments))

    def deliver(self):
        while self.sent:
            name, arguments = self.sent.pop(0)
            app.tasks[name](*arguments)


@pytest.fixture
def broker(shop, monkeypatch):
    held, scheduler = Broker(), shop.scheduler
    monkeypatch.setattr(app, "send_task", held.send)
    monkeypatch.setattr(live, "snapshot", lambda: live.Snapshot(scheduler.snapshot(), scheduler.policy, 1))
    return held
