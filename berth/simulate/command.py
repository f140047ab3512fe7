"""Say what a change to the cluster would lead to. It is made on a copy, and nothing is written anywhere."""

import argparse
import sys
import time

from berth.arguments import Parser, namespace_of, target_of
from berth.explain.output import write_answer
from berth.explain.reading import add_input, kubectl_flags, policy_of, read_files, read_for_simulation
from berth.simulate.replay import replay_in_text
from berth.simulate.text import backlog_in_text, forecast_in_text
from berth.terminal import progress_line
from scheduler_core.advice.backlog import Backlog, rank_changes
from scheduler_core.advice.replay import replay
from scheduler_core.advice.replica import Replica
from scheduler_core.advice.what_if.forecast import Trouble
from scheduler_core.advice.what_if.forecasting import simulate
from scheduler_core.advice.what_if.naming import in_namespace
from scheduler_core.advice.what_if.scenario import Scenario
from scheduler_core.errors import BadInput
from scheduler_core.files.dump import Dump
from scheduler_core.files.inputs import STANDARD_INPUT
from scheduler_core.policy.loading import PRESETS
from scheduler_core.policy.policy import Policy
from scheduler_core.simulation.kubernetes import Kubernetes
from scheduler_core.simulation.pace import unhurried

FAILED_GATE = 3  # The exit status for `--fail-on`.


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    if len(options.upgrade) > 1 or "" in options.upgrade:
        raise BadInput(
            "--upgrade takes one selector, such as 'pool in (a,b)'. For every node, give kubernetes.io/hostname."
        )
    drained = tuple(name for names in options.drain for name in names.replace(",", " ").split())
    namespace = namespace_of(options)
    scaled = tuple((in_namespace(name, namespace), replicas) for name, replicas in options.scale)
    fit = options.fit and in_namespace(options.fit, namespace)
    scenario = Scenario(
        drain=drained,
        lose=tuple(options.lose_zone),
        add=tuple(options.add_nodes),
        scale=scaled,
        fit=fit,
        upgrade="".join(options.upgrade),
        surge=options.surge,
        rebalance=options.rebalance,
    )
    if options.replay:
        if scenario != Scenario() or options.apply or options.backlog or options.fail_on:
            raise BadInput("--replay plays Jobs on the cluster as it is, and takes no change, --backlog or --fail-on.")
    elif not options.backlog:
        scenario.check(has_manifest=bool(options.apply))
    elif scenario != Scenario() or options.apply:
        raise BadInput("--backlog looks for changes itself, and takes none.")
    elif options.fail_on:
        raise BadInput("--fail-on judges a change, and --backlog makes none.")
    manifests = options.apply or options.replay
    if STANDARD_INPUT in manifests and not target_of(options) and STANDARD_INPUT in (options.files or "-"):
        raise BadInput("Standard input can hold the cluster or the manifest, but not both.")
    policy = policy_of(options)
    dump = read_for_simulation(options)

    answer: object
    failing: list[Trouble] = []
    if options.backlog:
        lines = backlog_in_text(answer := _backlog(dump, policy, kubectl_flags(options)))
    elif options.replay:
        played = read_files(options.replay, dump.objects, namespace).objects
        with progress_line() as pace:
            lines = replay_in_text(answer := replay(dump, played, policy, time.time(), pace))
    else:
        manifest = read_files(options.apply, dump.objects, namespace) if options.apply else None
        with progress_line() as pace:
            answer = forecast = simulate(dump, policy, scenario, time.time(), manifest, pace)
        lines = forecast_in_text(forecast)
        failing = [trouble for trouble in forecast.adds if trouble in options.fail_on]
    write_answer(options.output, answer, lines)
    if failing:
        print(f"berth: failing on {', '.join(failing)}", file=sys.stderr)
    return FAILED_GATE if failing else 0


def _backlog(dump: Dump, policy: Policy, cluster_flags: tuple[str, ...]) -> Backlog:
    now = time.time()
    kubernetes = Kubernetes(dump.objects, lambda: now, dump.kinds)
    kubernetes.start_controllers()
    kubernetes.world.advance()  # Workloads that have no pods yet make them.
    replica = Replica(policy)
    replica.follow(kubernetes.world.objects(), now, unhurried)
    return rank_changes(replica.cluster, policy, cluster_flags=cluster_flags)


def _parser() -> Parser:
    parser = Parser("simulate", __doc__)
    parser.epilog = "example: berth simulate dump.json --lose-zone eu-west-1a --add-nodes node-7=3"
    add_input(parser)
    add = parser.add_argument
    add("--policy", default="default", metavar="FILE|PRESET", help=f"a policy file, or one of: {', '.join(PRESETS)}")
    add("-o", "--output", choices=("text", "json"), default="text", help="json lists every pod that is affected")
    add("--fit", default="", metavar="NS/NAME", help="then count how many more of this workload, or this pod, fit")
    add("--backlog", action="store_true", help="instead, rank changes by how many refused pods each would place")
    add(
        "--replay",
        action="append",
        default=[],
        metavar="FILE",
        help="instead, play these Jobs over time, and report each queue's waits, share and evictions",
    )
    add(
        "--fail-on",
        action="extend",
        default=[],
        type=_troubles,
        metavar="WHAT,…",
        help=f"exit with {FAILED_GATE} if the change adds any of: {', '.join(Trouble)}; or any",
    )
    change = parser.add_argument_group("changes, each of which may be repeated")
    for flag, kind, metavar, text in (
        ("--drain", str, "NODE", "cordon this node, and evict its pods"),
        ("--lose-zone", str, "ZONE", "make this zone's nodes unreachable, or those with the label KEY=VALUE"),
        ("--add-nodes", _counted, "NODE=N", "add N nodes like this one"),
        ("--scale", _counted, "NS/NAME=N", "give this workload N replicas"),
        ("--apply", str, "FILE", "apply this manifest"),
    ):
        change.add_argument(flag, action="append", default=[], type=kind, metavar=metavar, help=text)
    after = parser.add_argument_group("what follows those changes").add_argument
    after(
        "--upgrade",
        action="append",
        default=[],
        metavar="SELECTOR",
        help="replace the nodes with these labels, one at a time",
    )
    after("--surge", default=0, type=int, metavar="N", help="make N new nodes ahead of the upgrade (default: 0)")
    after("--rebalance", action="store_true", help="move pods to restore their spread and to let waiting pods in")
    return parser


def _troubles(text: str) -> list[Trouble]:
    words = [word.strip().lower().replace("_", "-") for word in text.split(",")]
    for word in words:
        if word not in (*Trouble, "any"):
            raise argparse.ArgumentTypeError(f"{word!r} is none of: {', '.join(Trouble)}, any")
    return [trouble for trouble in Trouble if trouble in words or "any" in words]


def _counted(text: str) -> tuple[str, int]:
    name, _, number = (part.strip() for part in text.rpartition("="))
    if not (name and number.isdecimal() and len(number) < 10):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and a number, such as web=3")
    return name, int(number)
