"""The real engine on the sandbox, in virtual time."""

from scheduler_core.engine.scheduler import Scheduler


class VirtualRun:
    def __init__(self, make_source, policy):
        self.now = 1_800_000_000.0
        self.source = make_source(lambda: self.now)
        self.world = self.source.world
        self.scheduler = Scheduler(policy, self.source.api, self.world.clock)
        self.reports = []
        self.source.start(self.scheduler)

    def settle(self):
        while self.scheduler.step() | self.world.advance():
            pass
        self.reports.append(self.scheduler.report())

    def go_on(self, seconds):
        for _ in range(seconds):
            self.settle()
            self.now += 1
