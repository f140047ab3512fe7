from typing import Annotated

import msgspec

from scheduler_core.cluster.arrays import Rows
from scheduler_core.cluster.cluster import Cluster
from scheduler_core.framework.arguments import LabelKey, MatchLabelKeys, Settings
from scheduler_core.framework.hooks import Score
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.peers import peers_of


class ServiceAntiAffinity(Score):
    """Prefers the value of a node label, such as the zone, that has the fewest other pods of the pod's Services."""

    class Args(Settings):
        label: Annotated[LabelKey, msgspec.Meta(description="The node label over whose values Services are spread.")]
        match_label_keys: MatchLabelKeys = ()

    args: Args

    def score(self, pod: Pod, cluster: Cluster, rows: Rows) -> Scores | None:
        if (peers := peers_of(pod, cluster, self.args.match_label_keys)) is None:
            return None
        label = cluster.nodes.label(self.args.label)
        by_value = label.sum_by_value(cluster.placed.pod_counts.count(peers))
        everywhere = int(by_value.sum())
        scores = (everywhere - by_value) * MAX_SCORE // everywhere if everywhere else by_value + MAX_SCORE
        by_value[0] = scores[0] = 0
        codes = label.codes[rows]
        return Scores(by_value[codes], scores[codes])
