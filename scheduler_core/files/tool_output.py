"""Removes what kubectl and Helm print around the objects. Line breaks stay, so that errors name the right line."""

import re

_NOTICE = (
    rb"(?:Warning|WARNING|Pulled|Digest): .*"  # From the API server, and from Helm about a chart in a registry.
    rb"|\x1b\[33;1mWarning:.*"  # As kubectl colours it for a terminal, such as that of `ssh -t` or `docker -t`.
    rb"|[IWE]\d{4} \d\d:\d\d:\d\d\.\d+ .*"  # kubectl's own log.
    rb'|Release "[^"\n]*" (?:has been upgraded|does not exist)\..*'
    rb"|\w+\.go:\d+: .*\[debug\] .*"
)
_LEADING_NOTICES = re.compile(rb"(?:\s*+(?:%b))*+\s*+" % _NOTICE)
_NOTICE_LINE = re.compile(rb"^(?:%b)" % _NOTICE, re.MULTILINE)
_KUBECTL_ERROR = re.compile(rb"^(?:Error from server|error: |Error: |Unable to connect|The connection to).*", re.M)
_TABLE_OR_DESCRIPTION = re.compile(rb"NAME(?:SPACE)? {2,}[A-Z]|Name: {2,}\S")
_HELM_HEADER = re.compile(rb"NAME: .*\nLAST DEPLOYED: ")
_HELM_SECTION = re.compile(rb"^(HOOKS|MANIFEST|NOTES):\r?$", re.MULTILINE)
_LOG_START, _LOG_END = b"\n==== START logs for ", b"==== END logs for "


def line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def skip_notices(data: bytes, start: int) -> int:
    """The offset of the first thing from `start` on that is neither white space nor a notice."""
    notices = _LEADING_NOTICES.match(data, start)
    assert notices is not None
    return notices.end()


def without_pod_logs(data: bytes) -> bytes:
    """`kubectl cluster-info dump` prints each container's log between its lists. A log may hold any bytes."""
    kept: list[bytes | memoryview] = []
    position = 0
    while (start := data.find(_LOG_START, position)) >= 0:
        if (last_line := data.find(_LOG_END, start)) < 0:
            raise ValueError(f"line {line_at(data, start + 1)}: this pod's log has no end; was the file cut short?")
        end = data.find(b"\n", last_line)
        end = len(data) if end < 0 else end
        kept += [memoryview(data)[position:start], b"\n" * data.count(b"\n", start, end)]
        position = end
    return b"".join([*kept, memoryview(data)[position:]]) if kept else data


def only_yaml(data: bytes) -> bytes:
    """Raises ValueError for output that holds no objects, or that reports a failure."""
    start = skip_notices(data, 0)
    if _TABLE_OR_DESCRIPTION.match(data, start):
        raise ValueError("this is kubectl's output for people; run `kubectl get` with `-o json` or `-o yaml`")
    if _HELM_HEADER.match(data, start):
        data = _helm_manifests(data)
    if failure := _KUBECTL_ERROR.search(data):
        said = failure[0].decode(errors="replace").strip()
        raise ValueError(f"line {line_at(data, failure.start())}: the command that wrote this failed: {said:.200}")
    return _NOTICE_LINE.sub(b"", data)


def _helm_manifests(data: bytes) -> bytes:
    """`helm install --dry-run` prints the release's status first, and the chart's notes last."""
    header, *sections = _HELM_SECTION.split(data)
    if b"MANIFEST" not in sections[::2]:
        raise ValueError("this is the status of a Helm release, without its manifests; run `helm template`")
    kept = [b"\n" * header.count(b"\n")]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == b"NOTES":
            break
        kept.append(body)
    return b"".join(kept)
