"""The fixes of a refused pod, in text."""

from collections.abc import Iterator

from berth.explain.inquiry import Inquiry, Subject
from scheduler_core.advice.words import clipped, some
from scheduler_core.objects.autoscaling import latest_about


def fixes_in_text(inquiry: Inquiry, subject: Subject) -> Iterator[str]:
    advice = inquiry.advise(subject)
    if (advice.fixes or advice.notes) and (event := latest_about(subject.pod, inquiry.autoscaler_events(subject.pod))):
        yield f"Its autoscaler said ({event.reason}): {clipped(' '.join(event.message.split()))}"
    yield from advice.notes
    if advice.fixes:
        yield "Fixes, each tested on a copy, the least disruptive first"
    for number, fix in enumerate(advice.fixes, 1):
        yield f"  {number}. {fix.summary}. It then fits on {some(fix.nodes)}."
        yield f"     {fix.gives_up}"
        yield f"     $ {fix.command}"
