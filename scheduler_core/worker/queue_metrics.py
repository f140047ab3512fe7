"""Each queue's use, share, waits and evictions. The samples are made at a scrape, since a policy may have thousands."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler_core.engine.reporting.reports import Outcome, Report
from scheduler_core.framework.results import QueueStanding
from scheduler_core.objects.quantity import CPU

WAIT_BUCKETS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 86_400)


class QueueMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._standings: list[QueueStanding] = []
        self._binds: dict[str, list[int]] = {}  # By queue, a count for each bucket and one for longer waits.
        self._waited: defaultdict[str, float] = defaultdict(float)
        self._evictions: Counter[str] = Counter()
        registry.register(self)

    def count(self, report: Report) -> None:
        self._standings = report.queues
        for decision in report.decisions:
            if (queue := decision.queue) and decision.outcome is Outcome.BOUND:
                binds = self._binds.get(queue) or self._binds.setdefault(queue, [0] * (len(WAIT_BUCKETS) + 1))
                binds[bisect_left(WAIT_BUCKETS, decision.waited)] += 1
                self._waited[queue] += decision.waited
        self._evictions.update(report.victims_by_queue)

    def collect(self) -> Iterator[Metric]:
        use, guarantee, limit = (
            GaugeMetricFamily(name, f"{meaning}, with cpu in cores.", labels=["queue", "resource"])
            for name, meaning in (
                ("berth_queue_use", "What its pods request"),
                ("berth_queue_guarantee", "Its guarantee"),
                ("berth_queue_limit", "Its limit"),
            )
        )
        share = GaugeMetricFamily("berth_queue_share", "Its dominant share of the cluster.", labels=["queue"])
        waiting = GaugeMetricFamily("berth_queue_waiting_pods", "Its own pods that wait.", labels=["queue"])
        for queue in self._standings:
            used = dict.fromkeys((*queue.guarantee, *queue.limit), 0) | queue.use
            for family, amounts in ((use, used), (guarantee, queue.guarantee), (limit, queue.limit)):
                for resource, amount in amounts.items():
                    family.add_metric([queue.name, resource], amount / 1000 if resource == CPU else amount)
            share.add_metric([queue.name], queue.share)
            waiting.add_metric([queue.name], queue.waiting)
        wait = HistogramMetricFamily(
            "berth_queue_wait_seconds", "From first seeing a pod to binding it.", labels=["queue"]
        )
        bounds = [*(str(float(seconds)) for seconds in WAIT_BUCKETS), "+Inf"]
        # Copies, since another thread goes on counting.
        for name, binds in self._binds.copy().items():
            wait.add_metric([name], list(zip(bounds, accumulate(binds), strict=True)), self._waited.get(name, 0))
        evictions = CounterMetricFamily("berth_queue_evictions", "A queue's evicted pods.", labels=["queue"])
        for name, victims in dict(self._evictions).items():
            evictions.add_metric([name], victims)
        yield from (use, guarantee, limit, share, waiting, wait, evictions)
