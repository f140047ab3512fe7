import threading

import pytest

from scheduler_core.simulation.pace import unhurried
from scheduler_core.worker.questions import cpu_throttle
from tests.support.processes import wait_for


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

    with cpu_throttle.CpuThrottle(unhurried) as pace:
        for _ in range(5000):
            clock.now += 0.001
            pace("Working", 0)

    assert least <= clock.slept / clock.now <= most


def slices_beside_two_long_tasks(monkeypatch, length):
    """Who works each slice, from the first to the last of a task of that length which comes when two are under way."""
    monkeypatch.setattr(cpu_throttle, "time", clock := Time(0))
    monkeypatch.setattr(cpu_throttle, "_turns", turns := cpu_throttle._Turns())
    log = []

    def task(name, slices):
        with cpu_throttle.CpuThrottle(unhurried) as pace:
            for _ in range(slices):
                log.append(name)
                if newcomer := newcomers.pop(len(log), None):
                    waiting = len(turns._waiters)
                    newcomer.start()
                    wait_for(lambda before=waiting: len(turns._waiters) > before)
                clock.now += 0.025
                pace("Working", 0)

    threads = [threading.Thread(target=task, args=each) for each in (("a", 500), ("b", 500), ("short", length))]
    newcomers = {1: threads[1], 600: threads[2]}
    threads[0].start()
    for thread in threads:
        thread.join()
    assert len(log) == 1000 + length
    return log[600 : len(log) - log[::-1].index("short")]


def test_a_short_question_overtakes_long_ones(monkeypatch):
    assert slices_beside_two_long_tasks(monkeypatch, 20) == ["short"] * 20


def test_long_questions_get_a_slice_each_second_however_much_goes_before_them(monkeypatch):
    slices = slices_beside_two_long_tasks(monkeypatch, 200)  # Five seconds of work.

    assert (slices.count("a"), slices.count("b")) == (5, 5)


def test_neither_waiting_nor_resting_counts_towards_giving_up(monkeypatch):
    monkeypatch.setattr(cpu_throttle, "time", clock := Time(1))
    monkeypatch.setattr(cpu_throttle, "MOST_WORK_SECONDS", 100)

    with cpu_throttle.CpuThrottle(unhurried) as pace:
        for _ in range(100):
            clock.now += 0.999
            pace("Working", 0)
        assert clock.now > 300
        clock.now += 1
        with pytest.raises(cpu_throttle.OutOfTime):
            pace("Working", 0)
