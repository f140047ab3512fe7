"""What the engine tells whoever records it. A report holds nothing that the engine will change."""

from collections import Counter
from enum import StrEnum

import msgspec

from scheduler_core.cluster.health import Health
from scheduler_core.engine.reporting.evidence import Evidence, Roster
from scheduler_core.framework.results import QueueStanding
from scheduler_core.objects.groups import Service
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import Amounts
from scheduler_core.objects.workloads import Workload, WorkloadRef


class Outcome(StrEnum):
    BOUND = "bound"
    UNSCHEDULABLE = "unschedulable"
    PREEMPTING = "preempting"
    ERROR = "error"
    WOULD_FIT = "would-fit"  # Observed: some node fits, and the pod still waits.
    RECONSTRUCTED = "reconstructed"  # Observed: another scheduler chose the node, and this is how Berth ranks it.


class PodState(StrEnum):
    QUEUED = "queued"
    GATED = "gated"
    UNSCHEDULABLE = "unschedulable"
    ERROR = "error"
    WAITING_FOR_VOLUMES = "waiting-for-volumes"
    WAITING_FOR_VICTIMS = "waiting-for-victims"
    OTHER_SCHEDULER = "other-scheduler"
    WOULD_FIT = "would-fit"
    BINDING = "binding"
    NOT_STARTED = "not-started"  # Placed, and either still Pending or rejected by the kubelet.
    RUNNING = "running"
    TERMINATING = "terminating"
    FINISHED = "finished"


class Decision(msgspec.Struct, kw_only=True, gc=False):
    pod: Pod
    at: float
    seconds: float  # What the cycle took.
    profile: str
    revision: int | None
    outcome: Outcome
    node: str = ""  # Chosen, or nominated.
    message: str = ""
    cause: str = ""  # The reason that best sums up a refusal. Alike for replicas, so pods can be grouped by it.
    roster: Roster
    evidence: Evidence
    queue: str = ""  # Empty under a policy without queues.
    attempt: int = 1
    waited: float = 0.0  # Since this scheduler first saw the pod.
    repeats: bool = False  # The same outcome, reasons and revision as this pod's previous decision.


class PodReport(msgspec.Struct, gc=False):
    pod: Pod
    state: PodState
    node: str  # Bound or reserved.
    services: tuple[str, ...]  # Names, in the pod's namespace.
    cause: str = ""  # The last decision's, the gates, the other scheduler's name, or the kubelet's reason.
    message: str = ""
    gang: str = ""
    gang_minimum: int = 0
    queue: str = ""  # Only while it waits for this scheduler.


class NodeReport(msgspec.Struct, gc=False):
    name: str
    node: Node | None  # None when Gone.
    health: Health
    requested: Amounts
    idle_until: float | None  # When it is forgotten or becomes dormant. None if Ready or holding pods.
    dormant: bool


class LedgerEntry(msgspec.Struct, gc=False):
    """One pod's status writes since this process began to lead."""

    pod: Pod
    written: int = 0
    unchanged: int = 0
    held_back: int = 0
    written_text: str = ""
    written_at: float | None = None
    held_text: str = ""
    due_at: float | None = None
    write_error: str = ""  # Why the latest write failed, if it did.


class Totals(msgspec.Struct, gc=False):
    """Counts since the previous report."""

    written: int = 0
    unchanged: int = 0
    held_back: int = 0
    victims: int = 0
    dropped_decisions: int = 0  # The buffer overflowed because no one took reports.


class LimiterState(msgspec.Struct, gc=False):
    profile: str
    enabled: bool
    engaged: bool
    pods: int
    min_pod_num: int
    min_interval_sec: float


class Report(msgspec.Struct, kw_only=True):
    """What changed since the previous report."""

    at: float
    fresh_start: bool = False  # Everything is reported anew, over this and the next reports.
    caught_up: bool = True  # Nothing is left over. After a fresh start, what was not reported by now is gone.
    decisions: list[Decision] = []
    pods: list[PodReport] = []
    removed_pods: list[str] = []  # UIDs.
    nodes: list[NodeReport] = []
    forgotten_nodes: list[str] = []
    services: list[Service] = []
    removed_services: list[str] = []  # Keys.
    workloads: list[Workload] = []
    removed_workloads: list[WorkloadRef] = []
    ledger: list[LedgerEntry] = []
    totals: Totals = msgspec.field(default_factory=Totals)
    victims_by_queue: Counter[str] = msgspec.field(default_factory=Counter)
    limiters: list[LimiterState] = []
    queues: list[QueueStanding] = []
    queue_lengths: dict[str, int] = {}  # By kube-scheduler's names: active, backoff, unschedulable, gated.
