"""The fixes of a refused pod or workload, in text."""

from collections.abc import Iterator

from berth.explain.inquiry import Inquiry, Subject
from scheduler_core.advice.fixes.fix import Fix
from scheduler_core.advice.words import clipped, some
from scheduler_core.objects.events import latest_about


def fixes_in_text(inquiry: Inquiry, subject: Subject) -> Iterator[str]:
    advice = inquiry.advise(subject)
    if (advice.fixes or advice.notes) and (event := latest_about(subject.pod, inquiry.autoscaler_events(subject.pod))):
        yield f"Its autoscaler said ({event.reason}): {clipped(' '.join(event.message.split()))}"
    yield from numbered_fixes(advice.fixes, subject.pod.key, asked_for=bool(inquiry.wanted))


def numbered_fixes(fixes: list[Fix], name: str, asked_for: bool) -> Iterator[str]:
    if fixes:
        yield "Fixes, each tested on a copy, the least disruptive first"
    # Five scripts would bury the answer, so only the first is shown unless the pod was asked for by name.
    scripts = [fix for fix in fixes if "\n" in fix.command]
    withheld = [] if asked_for else scripts[1:]
    for number, fix in enumerate(fixes, 1):
        yield f"  {number}. {fix.summary}. It then fits on {some(fix.nodes)}."
        yield f"     {fix.gives_up}"
        if fix in withheld:
            yield f"     Add --pod {name} to see its command."
        else:
            if fix in scripts:
                yield "     Paste this into a shell whole. It checks and does a dry run before it changes anything."
            yield from command_lines(fix.command, indent="     ")


def command_lines(command: str, indent: str) -> Iterator[str]:
    """A script of several lines gets no prompt sign, so that it can be copied whole."""
    if "\n" in command:
        yield from (indent + line for line in command.split("\n"))
    elif command:
        yield f"{indent}$ {command}"
