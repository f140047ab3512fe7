"""The command line of `berth explain`."""

import argparse
import gc
import io
import os
import sys
from pathlib import Path

from dashboard.explain.gaps import describe_gaps
from dashboard.explain.inquiry import Inquiry
from dashboard.explain.json_output import write_json
from dashboard.explain.safety import printable
from dashboard.explain.text import explain_in_text
from scheduler_core.errors import BadInput
from scheduler_core.objects.files.dump import Dump, read_dump
from scheduler_core.objects.files.inputs import STANDARD_INPUT
from scheduler_core.objects.kinds import KINDS
from scheduler_core.policy.loading import PRESETS, load_policy


def main(argv: list[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    policy = load_policy(options.policy)
    gc.disable()  # Nearly all that is read stays, so each collection would only walk it again.
    try:
        inquiry = Inquiry(_read(options), policy, options.pod)
    finally:
        gc.enable()
    try:
        _write(inquiry, options.output)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="berth explain",
        description="Say why each pending pod is pending. Each is judged alone, and nothing is written anywhere.",
        epilog="example: kubectl get nodes,pods --all-namespaces -o json | berth explain -",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="dumps or manifests in JSON or YAML, folders of them, or - for stdin")
    add("--kubeconfig", type=Path, metavar="F", help="read this cluster; any FILE is judged as if applied to it")
    add("--context", metavar="C", help="a context of that kubeconfig other than its current one")
    add("--pod", metavar="NS/NAME", help="only this pod, pending or placed, or this workload's template")
    add("--policy", default="default", metavar="F|PRESET", help=f"a policy file, or one of: {', '.join(PRESETS)}")
    add("-o", "--output", choices=("text", "json"), default="text", help="json lists every node for every pod")
    return parser


def _read(options: argparse.Namespace) -> Dump:
    if options.kubeconfig:
        return _read_cluster(options)
    if options.context:
        raise BadInput("--context needs --kubeconfig")
    if not options.files and sys.stdin.isatty():
        raise BadInput("name a file or --kubeconfig, or pipe in `kubectl get nodes,pods --all-namespaces -o json`")
    return read_dump(options.files or [STANDARD_INPUT])


def _read_cluster(options: argparse.Namespace) -> Dump:
    from scheduler_core.sources.kube.checks import list_everything  # It imports `kubernetes`, which takes seconds.
    from scheduler_core.sources.kube.target import Target

    listing = list_everything(Target(options.kubeconfig, options.context))
    if listing.undecodable:
        print(f"berth: left out {listing.undecodable} object(s) that could not be decoded", file=sys.stderr)
    dump = read_dump(options.files, listing.objects) if options.files else Dump([], set())
    dump.objects = list({(type(obj), obj.key): obj for obj in (*listing.objects, *dump.objects)}.values())
    dump.kinds |= KINDS.keys() - set(listing.forbidden_kinds)
    dump.forbidden = listing.forbidden_kinds
    return dump


def _write(inquiry: Inquiry, output: str) -> None:
    if output == "json":
        write_json(inquiry, sys.stdout.buffer)
        for line in describe_gaps(inquiry):
            print(printable(line), file=sys.stderr)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        for line in explain_in_text(inquiry):
            print(printable(line))
    sys.stdout.flush()
