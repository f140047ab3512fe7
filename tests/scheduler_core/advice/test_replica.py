import pytest

from scheduler_core.advice.replica import Replica
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.simulation.pace import unhurried
from tests.advising import DEFAULT
from tests.builders import decode
from tests.random_cluster import NODE_NAMES, RandomCluster


def verdicts(cluster):
    judged = {pod.uid: judge(pod, DEFAULT.profile_for(pod), cluster) for pod in cluster.pending_pods()}
    return {
        uid: (one.message, {cluster.nodes.names[r]: one.scores(r) for r in one.rows}) for uid, one in judged.items()
    }


@pytest.mark.parametrize("seed", range(10))
def test_a_replica_that_follows_snapshots_judges_as_the_original_does(seed):
    source, replica = RandomCluster(seed), Replica(DEFAULT)
    live = Cluster.of(map(decode, source.manifests()))
    for _ in range(8):
        live.apply(decode(source.node(source.dice.choice(NODE_NAMES))))
        live.apply(decode(source.pod()))
        live.reserve(source.dice.choice(live.pending_pods()), source.dice.choice(NODE_NAMES))
        live.remove(source.dice.choice(live.snapshot()))

        replica.follow(objects := live.snapshot(), 0, unhurried)

        assert verdicts(replica.cluster) == verdicts(Cluster.of(objects))
