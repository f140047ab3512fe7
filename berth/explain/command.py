"""The command line of `berth explain`."""

import gc
import sys
from argparse import ArgumentTypeError
from functools import partial

from berth.arguments import Parser, namespace_of
from berth.explain.gaps import describe_gaps
from berth.explain.inquiry import Inquiry
from berth.explain.output import tolerating_closed_pipe, write_json, write_lines
from berth.explain.reading import add_input, kubectl_flags, live_events, live_failed_create, policy_of, read_input
from berth.explain.text import explain_in_text
from berth.explain.workloads import Survey
from berth.terminal import printable
from scheduler_core.policy.loading import PRESETS


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    policy, namespace = policy_of(options), namespace_of(options)
    gc.disable()  # Reading makes many objects and little garbage, so collections would only waste time.
    try:
        dump, events = read_input(options, namespace), partial(live_events, options)
        inquiry = Inquiry(
            dump, policy, options.pod, events, kubectl_flags(options), namespace, partial(live_failed_create, options)
        )
    finally:
        gc.freeze()
        gc.enable()
    with tolerating_closed_pipe():
        _write(inquiry, options.output, options.nodes)
    return 0


def _parser() -> Parser:
    parser = Parser("explain", "Say why pods are pending and workloads are short of pods. Nothing is written.")
    parser.epilog = "example: kubectl get nodes,pods --all-namespaces -o json | berth explain -"
    add_input(parser, "only the pods of this namespace, which is also that of manifests that give none")
    add = parser.add_argument
    add("--pod", metavar="NS/NAME", help="only this pod, pending or placed, or this workload")
    add("--policy", default="default", metavar="FILE|PRESET", help=f"a policy file, or one of: {', '.join(PRESETS)}")
    add("-o", "--output", choices=("text", "json"), default="text", help="json lists every node for every pod")
    add("--nodes", type=_count, metavar="N", help="in json, list only each pod's N best nodes or nearest misses")
    return parser


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise ArgumentTypeError(f"expected a whole number from 0, got {text!r}")
    return int(text)


def _write(inquiry: Inquiry, output: str, most_nodes: int | None) -> None:
    if output == "json":
        survey = Survey(inquiry)
        write_json(inquiry, survey, sys.stdout.buffer, most_nodes)
        for line in describe_gaps(inquiry, (one.pod for one in survey.stuck_pods if one.notes)):
            print(printable(line), file=sys.stderr)
    else:
        write_lines(explain_in_text(inquiry))
    sys.stdout.flush()
