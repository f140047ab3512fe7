"""What Berth stores. The recorder writes most tables in bulk, so each index here is paid for on every bind."""

from scheduler_core.models.audit import AuditEntry
from scheduler_core.models.buckets import Bucket
from scheduler_core.models.changes import ChangeCounter
from scheduler_core.models.decisions import DecisionRecord, StoredRoster
from scheduler_core.models.grants import GroupGrant, UserLimit
from scheduler_core.models.mirror import (
    LedgerRecord,
    NodeRecord,
    NodeTransition,
    PodRecord,
    ServiceRecord,
    WorkloadEvent,
    WorkloadRecord,
)
from scheduler_core.models.policy import Controls, PolicyRevision
from scheduler_core.models.questions import Question
from scheduler_core.models.queues import QueueBucket, QueueRecord
from scheduler_core.models.receipts import BatchReceipt
from scheduler_core.models.tokens import ApiToken
from scheduler_core.models.watched import WatchedPod
from scheduler_core.models.workers import OwnerRecord, Worker

__all__ = [
    "ApiToken",
    "AuditEntry",
    "BatchReceipt",
    "Bucket",
    "ChangeCounter",
    "Controls",
    "DecisionRecord",
    "GroupGrant",
    "LedgerRecord",
    "NodeRecord",
    "NodeTransition",
    "OwnerRecord",
    "PodRecord",
    "PolicyRevision",
    "Question",
    "QueueBucket",
    "QueueRecord",
    "ServiceRecord",
    "StoredRoster",
    "UserLimit",
    "WatchedPod",
    "Worker",
    "WorkloadEvent",
    "WorkloadRecord",
]
