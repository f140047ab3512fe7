"""Any nest of transactions, undone, leaves the cache and every index as they were."""

import numpy as np
import pytest

from scheduler_core.cluster.changes import ChangeKind
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.cluster.counts import Counts
from scheduler_core.cluster.measures import MatchingMany
from scheduler_core.cluster.selector_index import in_namespaces
from scheduler_core.cluster.slices import finish
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.engine.scheduling.preemption.budgets import BudgetsBySelector
from scheduler_core.engine.scheduling.preemption.search import PodsByPriority
from scheduler_core.engine.scheduling.reserve import reserve
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.storage import PersistentVolumeClaim
from scheduler_core.plugins.volumes.attachments import Attachments
from scheduler_core.plugins.volumes.matching import VolumesByClaim
from scheduler_core.policy.loading import parse_policy
from tests import storage_builders as storage
from tests.builders import GPU, decode, manifest, node, pod
from tests.judging import Judged
from tests.random_cluster import APPS, CLAIMS, EVERY_RULE, NODE_NAMES, RandomCluster

POLICY = parse_policy(EVERY_RULE)
LAZY = finish(MatchingMany.build({Selector.of({"app": app}): weight for weight, app in enumerate(APPS, 1)}))


def by_name(cluster, column):
    return {cluster.nodes.names[row]: column[row] for row in np.flatnonzero(column)}


def counts_of(cluster, index):
    tables = (
        [index] if isinstance(index, Counts) else [each for each in vars(index).values() if isinstance(each, Counts)]
    )
    return [{key: by_name(cluster, table.column(key)) for key in table} for table in tables]


def pod_set(cluster, pods):
    if pods is None:
        return None
    return {
        "pods": {uid: (each, cluster.nodes.names[row]) for uid, (each, row) in pods.by_uid.items()},
        "by row": {cluster.nodes.names[row]: dict(there) for row, there in pods.by_row.items() if there},
        "cpu": by_name(cluster, pods.usage.requested("cpu")),
        "selected": by_name(cluster, pods.pod_counts.count(in_namespaces("default"))),
        "lazily counted": by_name(cluster, LAZY.by_node(pods)),
    }


def state_of(cluster):
    """Everything that can be read of it. Judging comes first, since that builds the indexes."""
    verdicts = {
        each.uid: vars(Judged(judge(each, POLICY.profile_for(each), cluster))) for each in cluster.pending_pods()
    }
    cluster.index(Attachments).current()
    volumes, states = cluster.index(VolumesByClaim), cluster.states
    return {
        "verdicts": verdicts,
        "objects": {(type(obj), obj.uid): obj for obj in cluster.snapshot()},
        "rows": dict(cluster.nodes.row_of),
        "held": (dict(cluster.reserved), dict(cluster.nominated), dict(cluster.assumed)),
        "states": (dict(states.health), dict(states.shortages), dict(states.idle_since)),
        "news": (cluster.changes.since(0), set(cluster.changed_nodes)),
        "free": by_name(cluster, cluster.usage.free("cpu")),
        "placed": pod_set(cluster, cluster.placed),
        "nominated": [pod_set(cluster, cluster.nominator.at_or_above(level)) for level in (0, 10, 20)],
        "indexes": [
            counts_of(cluster, each) for each in (*cluster.placed._indexes.values(), *cluster._indexes.values())
        ],
        "volumes": {key: volumes.promised_to(claim) for key, claim in cluster.store[PersistentVolumeClaim].items()},
        "budgets": {uid: cluster.index(BudgetsBySelector).covering(each) for uid, each in cluster.pods.items()},
    }


class Meddler:
    def __init__(self, seed):
        self.source = RandomCluster(seed)
        self.dice, self.undone = self.source.dice, 0
        late = [storage.late_class("late"), storage.volume("spare", storage_class="late")]
        self.cluster = Cluster.of(map(decode, self.source.manifests() + late))
        POLICY.configure(self.cluster)
        for index in (PodsByPriority, BudgetsBySelector):
            self.cluster.build_index(index)

    def change(self):
        cluster, source, pick = self.cluster, self.source, self.dice.choice
        waiting = [each for each in cluster.pending_pods() if each.uid not in cluster.reserved]
        names, cluster.now = [*NODE_NAMES, "brand-new"], cluster.now + 1
        match self.dice.randrange(9):
            case 0:
                cluster.apply(decode(source.pod(on=pick([None, *names]))))
            case 1:
                cluster.remove(pick(cluster.snapshot()))
            case 2:
                cluster.apply(decode(source.node(pick(names))))
            case 3 if waiting:
                cluster.nominate(pick(waiting), pick(["", *names]))
            case 4 if waiting:
                self.place(pick(waiting))
            case 5 if cluster.reserved:
                cluster.unreserve(pick(list(cluster.reserved)))
            case 6:
                cluster.apply(decode(storage.claim(name := f"late-{self.dice.randrange(99)}", storage_class="late")))
                cluster.apply(user := decode(pod(name, volumes=storage.mounts(name))))
                self.place(user)
            case 7:
                guard = manifest(
                    "PodDisruptionBudget", "guard", spec={"selector": {"matchLabels": {"app": pick(APPS)}}}
                )
                others = [guard, source.service(pick(APPS)), source.namespace("other"), *source.claim(pick(CLAIMS))]
                cluster.apply(decode(pick(others)))
            case 8:
                self.transaction()

    def place(self, waiting):
        profile = POLICY.profile_for(waiting)
        if (row := judge(waiting, profile, self.cluster).chosen_row) is not None:
            reserve(waiting, row, profile, self.cluster)

    def transaction(self):
        before, now = state_of(self.cluster), self.cluster.now
        with self.cluster.transaction() as transaction:
            for _ in range(self.dice.randint(1, 7)):
                self.change()
            inside = state_of(self.cluster)
            if self.dice.random() < 0.3:
                transaction.keep()
        if transaction.kept:
            assert state_of(self.cluster) == inside
        else:
            self.cluster.now, self.undone = now, self.undone + (inside != before)
            assert state_of(self.cluster) == before


@pytest.mark.parametrize("seed", range(20))
def test_an_undone_transaction_leaves_no_trace_and_a_kept_one_loses_nothing(seed):
    meddler = Meddler(seed)
    while meddler.undone < 5:
        meddler.change()
        meddler.transaction()


def test_a_transaction_that_raises_is_undone_even_if_it_was_kept():
    cluster = Cluster.of([decode(node("a"))])

    def fail():
        with cluster.transaction() as transaction:
            cluster.apply(decode(pod("p", on="a")))
            transaction.keep()
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert (cluster.pods, cluster.in_transaction) == ({}, False)
    assert [change.kind for change in cluster.changes.since(0)] == [ChangeKind.NODE_ADDED]


def test_loading_a_cluster_comes_to_the_same_as_applying_each_object():
    manifests = [node("a"), node("b"), pod("waiting"), pod("orphan", on="gone")]
    manifests += [pod(f"web-{number}", {"app": "web"}, on="ab"[number % 3 == 0]) for number in range(20)]
    manifests += [pod("ended", on="a"), pod("ended", on="a", status={"phase": "Succeeded"})]
    manifests += [pod("bound", status={"nominatedNodeName": "b"}), pod("bound", on="a", requests={"cpu": "9"})]
    objects, applied = [decode(each) for each in manifests], Cluster()
    for obj in objects:
        applied.apply(obj)

    no_news = {"news": None}  # Loading logs no change for a running pod.
    assert state_of(Cluster.of(objects)) | no_news == state_of(applied) | no_news


@pytest.mark.parametrize("seed", range(20))
def test_the_least_free_amount_follows_every_change(seed):
    meddler = Meddler(seed)
    usage, nodes = meddler.cluster.usage, meddler.cluster.nodes
    for _ in range(40):
        meddler.change()
        for resource in ("cpu", "pods", GPU) if nodes.count else ():
            assert usage.least_free(resource, nodes.present) == usage.free(resource)[nodes.present].min()


@pytest.mark.filterwarnings("ignore:overflow")
def test_requests_that_overflow_a_column_leave_no_trace_once_their_pods_are_gone():
    cluster = Cluster.of([decode(node("a"))])
    before = cluster.usage.free("memory").tolist()
    giants = [decode(pod(f"giant-{number}", on="a", requests={"memory": "100Pi"})) for number in range(130)]
    for change in (cluster.apply, cluster.remove):
        for giant in giants:
            change(giant)
    assert cluster.usage.free("memory").tolist() == before
