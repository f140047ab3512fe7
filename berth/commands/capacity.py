"""Say what each pool of nodes has, uses and strands, and which nodes could go. Nothing is written anywhere."""

import time
from collections.abc import Iterator

from berth.arguments import Parser
from berth.explain.output import write_answer
from berth.explain.reading import add_input, policy_of, read_for_simulation
from berth.terminal import progress_line
from scheduler_core.advice.capacity.assessing import assess_capacity, cluster_of
from scheduler_core.advice.capacity.report import Capacity, Pool
from scheduler_core.advice.words import counted, some, table
from scheduler_core.objects.quantity import format_amount
from scheduler_core.policy.loading import PRESETS

POOLS_SHOWN = 30
NEEDED_SHOWN = 3


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    policy, dump = policy_of(options), read_for_simulation(options)
    with progress_line() as pace:
        cluster = cluster_of(dump, policy, time.time(), pace)
        capacity = assess_capacity(cluster, policy, dump.kinds, options.by, pace, options.try_all)
    write_answer(options.output, capacity, capacity_in_text(capacity))
    return 0


def _parser() -> Parser:
    parser = Parser("capacity", __doc__)
    parser.epilog = "example: berth capacity cluster.json --by topology.kubernetes.io/zone"
    add_input(parser, "for manifests that name none. The figures always cover every namespace")
    add = parser.add_argument
    add("--by", default="", metavar="LABEL", help="the node label that names a pool (default: the provider's own)")
    add("--try-all", action="store_true", help="try to drain every node, however long that takes")
    add("--policy", default="default", metavar="FILE|PRESET", help=f"a policy file, or one of: {', '.join(PRESETS)}")
    add("-o", "--output", choices=("text", "json"), default="text", help="json lists every pool and node")
    return parser


def capacity_in_text(capacity: Capacity) -> Iterator[str]:
    yield capacity.headline
    for pool in capacity.pools[:POOLS_SHOWN]:
        yield from ("", *_pool(pool))
    if (hidden := len(capacity.pools) - POOLS_SHOWN) > 0:
        yield from ("", f"And {counted(hidden, 'more pool')}, which --output json lists.")
    yield from ("", "Stranded is what is free on nodes that cannot take the pool's typical pod.", *capacity.notes)
    if untried := capacity.untried:
        yield f"To answer quickly, Berth did not try to drain {counted(untried, 'node')}. Add --try-all for that."
    if capacity.incomplete:
        yield from ("", "The answer is incomplete:", *(f"  {gap.message}" for gap in capacity.incomplete))


def _pool(pool: Pool) -> Iterator[str]:
    unschedulable = f", {pool.unschedulable:,} cordoned or not ready" if pool.unschedulable else ""
    yield f"{pool.title}: {counted(pool.nodes, 'node')}{unschedulable}"
    rows = [("", "Allocatable", "Requested", "", "Free", "Stranded", "Most on a node")]
    for name, use in pool.resources.items():
        amounts = use.allocatable, use.requested, use.free, use.stranded, use.most_on_a_node
        allocatable, requested, free, stranded, most = (format_amount(name, amount) for amount in amounts)
        share = f"{use.requested / use.allocatable:.0%}" if use.allocatable else ""
        rows.append((name, allocatable, requested, share, free, stranded, most))
    yield from (f"  {line}" for line in table(rows, numbers=range(1, 7)))
    if largest := pool.largest_pod:
        size = ", ".join(f"{format_amount(name, amount)} {name}" for name, amount in largest.requests.items())
        yield f"  Largest pod that fits: {size}, on {largest.node}"
    else:
        yield "  Largest pod that fits: none"
    yield f"  Could go: {some(pool.could_go, shown=8) or 'none'}"
    for node in pool.needed[:NEEDED_SHOWN]:
        yield f"  Needed: {node.name}. {node.message}"
    if (hidden := len(pool.needed) - NEEDED_SHOWN) > 0:
        yield f"  Needed: {counted(hidden, 'more node')}, which --output json lists."
