from scheduler_core.cluster.arrays import Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.arguments import MatchLabelKeys, Settings
from scheduler_core.framework.hooks import Score
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.peers import peers_of


class ServiceSpreading(Score):
    """Prefers nodes with the fewest other pods of the pod's Services."""

    class Args(Settings):
        match_label_keys: MatchLabelKeys = ()

    args: Args

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        if (peers := peers_of(pod, cluster, self.args.match_label_keys)) is None:
            return None
        here = cluster.placed.pod_counts.count(peers)[rows]
        most = int(here.max())
        return Scores(here, (most - here) * MAX_SCORE // most if most else MAX_SCORE)
