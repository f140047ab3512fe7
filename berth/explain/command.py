"""The command line of `berth explain`."""

import gc
import sys
from functools import partial

from berth.arguments import Parser, namespace_of
from berth.explain.gaps import describe_gaps
from berth.explain.inquiry import Inquiry
from berth.explain.output import tolerating_closed_pipe, write_json, write_lines
from berth.explain.reading import add_input, kubectl_flags, live_events, policy_of, read_input
from berth.explain.text import explain_in_text
from berth.terminal import printable
from scheduler_core.policy.loading import PRESETS


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    policy, namespace = policy_of(options), namespace_of(options)
    gc.disable()  # Reading makes many objects and little garbage, so collections would only waste time.
    try:
        dump, events = read_input(options, namespace), partial(live_events, options)
        inquiry = Inquiry(dump, policy, options.pod, events, kubectl_flags(options), namespace)
    finally:
        gc.freeze()
        gc.enable()
    with tolerating_closed_pipe():
        _write(inquiry, options.output)
    return 0


def _parser() -> Parser:
    parser = Parser("explain", "Say why each pending pod is pending. Each is judged alone, and nothing is written.")
    parser.epilog = "example: kubectl get nodes,pods --all-namespaces -o json | berth explain -"
    add_input(parser, "only the pods of this namespace, which is also that of manifests that give none")
    add = parser.add_argument
    add("--pod", metavar="NS/NAME", help="only this pod, pending or placed, or this workload's template")
    add("--policy", default="default", metavar="FILE|PRESET", help=f"a policy file, or one of: {', '.join(PRESETS)}")
    add("-o", "--output", choices=("text", "json"), default="text", help="json lists every node for every pod")
    return parser


def _write(inquiry: Inquiry, output: str) -> None:
    if output == "json":
        write_json(inquiry, sys.stdout.buffer)
        for line in describe_gaps(inquiry):
            print(printable(line), file=sys.stderr)
    else:
        write_lines(explain_in_text(inquiry))
    sys.stdout.flush()
