"""One pod judged against manifests, with the answer by node name."""

from scheduler_core.cluster.cluster import Cluster
from scheduler_core.engine.scheduling.cycle import judge
from scheduler_core.objects.releases import ServerVersion
from scheduler_core.policy.loading import parse_policy
from tests.builders import decode, policy


class Judged:
    def __init__(self, verdict):
        nodes = verdict.cluster.nodes
        rows = {name: row for name, row in sorted(nodes.row_of.items()) if nodes.present[row]}
        self.message, self.cause, self.chosen = verdict.message, verdict.cause, verdict.chosen
        self.failures = {name: failures for name, row in rows.items() if (failures := verdict.failures(row))}
        self.fits = [name for name in rows if name not in self.failures]
        self.all_scores = {name: verdict.scores(rows[name]) for name in self.fits}

    def reasons(self, node):
        return [failure.reason for failure in self.failures.get(node, [])]

    def details(self, node):
        return [failure.detail for failure in self.failures.get(node, [])]

    def scores(self, plugin):
        """Weighted, and empty if the plugin skipped the pod."""
        return {name: scores[plugin] for name, scores in self.all_scores.items() if plugin in scores}


def judged(pod, *manifests, profile=None, release="1.34"):
    cluster, subject = Cluster.of([*map(decode, (*manifests, pod)), ServerVersion.of(release)]), decode(pod)
    return Judged(judge(subject, parse_policy(policy(profile or {})).profile_for(subject), cluster))


def configured(**args):
    """A stock profile with other arguments."""
    return {"pluginConfig": [{"name": name, "args": values} for name, values in args.items()]}
