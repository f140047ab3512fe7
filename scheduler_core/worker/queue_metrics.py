"""Each queue's use, share, waits and evictions. The gauges are made at a scrape, since a policy may have thousands."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler_core.engine.reporting.reports import Outcome, Report
from scheduler_core.framework.results import QueueStanding
from scheduler_core.objects.quantity import CPU

WAIT_BUCKETS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 86_400)


class QueueMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        self._standings: list[QueueStanding] = []
        self._wait = Histogram(
            "berth_queue_wait_seconds",
            "From first seeing a pod to binding it.",
            ["queue"],
            buckets=WAIT_BUCKETS,
            registry=registry,
        )
        self._evictions = Counter("berth_queue_evictions", "A queue's evicted pods.", ["queue"], registry=registry)
        registry.register(self)

    def count(self, report: Report) -> None:
        self._standings = report.queues
        for decision in report.decisions:
            if decision.queue and decision.outcome is Outcome.BOUND:
                self._wait.labels(decision.queue).observe(decision.waited)
        for queue, victims in report.victims_by_queue.items():
            self._evictions.labels(queue).inc(victims)

    def collect(self) -> Iterator[GaugeMetricFamily]:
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
        yield from (use, guarantee, limit, share, waiting)
