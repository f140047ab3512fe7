import pytest

from scheduler_core.simulation.pace import unhurried
from scheduler_core.worker.questions import cpu_throttle


class Time:
    """A process whose other threads use this share of whatever time the task leaves them."""

    def __init__(self, demand):
        self.demand, self.now, self.slept = demand, 0.0, 0.0

    def monotonic(self):
        return self.now

    def process_time(self):
        return self.slept * self.demand

    def sleep(self, seconds):
        self.now += seconds
        self.slept += seconds


@pytest.mark.parametrize(("demand", "least", "most"), [(1, 0.7, 0.8), (0.4, 0.7, 0.8), (0.02, 0, 0.06)])
def test_a_task_leaves_most_of_the_time_to_a_busy_loop_and_little_to_an_idle_one(monkeypatch, demand, least, most):
    monkeypatch.setattr(cpu_throttle, "time", clock := Time(demand))

    with cpu_throttle.CpuThrottle(3600, unhurried) as pace:
        for _ in range(5000):
            clock.now += 0.001
            pace("Working", 0)

    assert least <= clock.slept / clock.now <= most
