"""Takes other teams' names out of messages.

A status message is a sentence by the time that it is stored, and so is all that a plugin says about a node. Such a
sentence names an object of another namespace only as `namespace/name`. A list of the namespaces that exist would miss
one that has been deleted since, so whatever has that form is hidden unless it is known to be something else.
"""

import re
from collections.abc import Callable

# Phrases with a slash that name no object. They are matched first, and so are kept whole.
_NOT_OBJECTS = r"""
    \d+/\d+\ nodes | \d+/(?:TCP|UDP|SCTP) | node\ affinity/selector | and/or\ | (?:apps|batch|policy)/v\d\w*(?![-\w])
  | (?:taint\ \{?|label\ |tolerates?\ |Insufficient\ |request\ |image\ ")[\w./-]+
  | [Ee]xtender\ [\w.:\[\]-]+/[\w./-]* | extenders\ [^ ]+,\ .*?\ were\ not\ asked  # Named by their URLs.
  | should\ schedule\ on:.*  # Karpenter's event.
"""
_OBJECT = r"""
    (?P<article>\b(?:[Tt]he|[Aa])\ )?
    (?:\b(?P<noun>pod|gang|budget|claim|Pod|Job|Deployment|[A-Z][a-z]+(?:[A-Z][a-z]+)+)\ )?
    (?<![\w./-]) (?P<namespace>[a-z0-9][a-z0-9-]*+) / \w(?:[\w.-]*\w)?+
    (?! [/=] | :\S | \ (?:in|notin)\ \( )  # A path, a label, a taint or an image.
    (?P<remark> \ \((?![\d.,]+\ ?[A-Za-z]{0,3}\))[^()]*\) )?  # All but an amount may name a part of the object.
"""
_SLASHED = re.compile(rf"{_NOT_OBJECTS} | {_OBJECT}", re.VERBOSE)
_ERROR_ABOUT_ANOTHER = re.compile(r"(another team's \w+): .*", re.DOTALL)  # The API server repeats the name.
_SEVERAL_PODS = re.compile(r"another team's pod(?:, another team's pod)+")
_HOLDERS = re.compile(r"(?<=[Hh]eld by )(?:[\w.-]+ \([^()]*\)(?:, )?)+")
_QUEUE = re.compile(r"[\w.-]+(?= \()")
# The selector is written by whoever owns the other pod.
_OTHERS_SELECTOR = re.compile(r"(?<=with anti-affinity to ).*?(?=, with room held|[.;] |\.?$)")


def hide_names(text: str, sees: Callable[[str], bool], sees_queue: Callable[[str], bool]) -> str:
    def without_object(found: re.Match[str]) -> str:
        if not found["namespace"] or sees(found["namespace"]):
            return found[0]
        return f"another team's {found['noun'] or 'pod'}"

    def without_queues(holders: re.Match[str]) -> str:
        return _QUEUE.sub(lambda queue: queue[0] if sees_queue(queue[0]) else "another queue", holders[0])

    text = _OTHERS_SELECTOR.sub("the pod", _HOLDERS.sub(without_queues, text))
    if "/" not in text or (hidden := _SLASHED.sub(without_object, text)) == text:
        return text
    hidden = _ERROR_ABOUT_ANOTHER.sub(r"\1", hidden)
    hidden = _SEVERAL_PODS.sub(lambda pods: f"{pods[0].count(',') + 1} pods of other teams", hidden)
    return re.sub(r"(^|\. )another team's", r"\1Another team's", hidden)
