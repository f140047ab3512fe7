"""Print every kind that Berth reads, with only the fields that it reads: no `env`, command, Secret or ConfigMap.

The dump records which kinds were listed, so that a verdict on it is as complete as one on the cluster.
"""

import sys

from berth.arguments import Parser, target_of
from berth.explain.output import escape_controls, tolerating_closed_pipe
from berth.explain.reading import read_cluster
from berth.terminal import print_warnings
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import encode_dump
from scheduler_core.objects.kinds import KINDS


def main(argv: list[str]) -> int:
    parser = Parser("dump", __doc__)
    parser.epilog = "example: kubectl berth dump > cluster.json"
    parser.add_cluster()
    parser.add_namespace("has no effect: the pods of every namespace take up the nodes' room")
    if (target := target_of(parser.parse_args(argv))) is None:
        raise BadInput("Name a cluster with --kubeconfig or --in-cluster, or run `kubectl berth dump`.")
    dump = read_cluster(target, with_events=True)
    pending = {pod.key for pod in dump.pods if pod.pending}
    dump.autoscaler_events = [event for event in dump.autoscaler_events if event.pod_key in pending]
    if lacking := [kind.plural for kind in KINDS if kind.__name__ not in dump.kinds]:
        print_warnings([f"the dump lacks {', '.join(lacking)}, which the cluster would not list"])
    with tolerating_closed_pipe():
        sys.stdout.buffer.writelines(map(escape_controls, encode_dump(dump)))
        sys.stdout.flush()
    return 0
