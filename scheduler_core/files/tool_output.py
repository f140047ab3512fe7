"""Removes what kubectl, Helm, a terminal or a ticket puts around the objects.

Line breaks stay, so that errors name the right line.
"""

import re

_NOTICE = (
    rb"(?:Warning|WARNING|Pulled|Digest): .*"  # From the API server, and from Helm about a chart in a registry.
    rb"|\x1b\[33;1mWarning:.*"  # As kubectl colours it for a terminal, such as that of `ssh -t` or `docker -t`.
    rb"|[IWE]\d{4} \d\d:\d\d:\d\d\.\d+ .*"  # kubectl's own log.
    rb'|Release "[^"\n]*" (?:has been upgraded|does not exist)\..*'
    rb"|\w+\.go:\d+: .*\[debug\] .*"
)
_FENCE = rb"(?:```|~~~).*"  # Markdown's.
# A shell's prompt, such as `$`, `me@host:~$` or `PS C:\>`. Unlike a line of JSON or YAML, it has no quote and no `: `.
_PROMPT = r"""(?![\s{-])(?:(?!: )[^\n"']){0,200}?(?:[$%>#]|❯|➜.{0,80}?)""".encode()
_COMMAND = rb"(?:sudo )?(?:kubectl|k|oc|helm|kustomize|cat) (?:.*\\\r?\n)*.*"
_BETWEEN_OUTPUTS = rb"%b|(?:%b +)?%b|%b(?= *\r?$)" % (_FENCE, _PROMPT, _COMMAND, _PROMPT)
_SEPARATOR_LINE = re.compile(rb"^(?!#)(?:%b)" % _BETWEEN_OUTPUTS, re.MULTILINE)
_FENCE_LINE = re.compile(rb"^%b" % _FENCE, re.MULTILINE)
_KIND = re.compile(rb'\bkind"?:')
_LEADING_NOTICES = re.compile(rb"(?:\s*+(?:%b|%b))*+\s*+" % (_NOTICE, _BETWEEN_OUTPUTS), re.MULTILINE)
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
    data = _without_prose(data)
    start = skip_notices(data, 0)
    if _TABLE_OR_DESCRIPTION.match(data, start):
        raise ValueError("this is kubectl's output for people; run `kubectl get` with `-o json` or `-o yaml`")
    if _HELM_HEADER.match(data, start):
        data = _helm_manifests(data)
    if failure := _KUBECTL_ERROR.search(data):
        said = failure[0].decode(errors="replace").strip()
        raise ValueError(f"line {line_at(data, failure.start())}: the command that wrote this failed: {said:.200}")
    data = _SEPARATOR_LINE.sub(lambda line: b"---" + b"\n" * line[0].count(b"\n"), data)
    return _NOTICE_LINE.sub(b"", data)


def _without_prose(data: bytes) -> bytes:
    """Blanks the text around Markdown's code blocks, unless an object may be in that text."""
    parts = _FENCE_LINE.split(data)
    if len(parts) == 1 or any(_KIND.search(prose) for prose in parts[::2]):
        return data
    parts[::2] = (b"\n" * prose.count(b"\n") for prose in parts[::2])
    return b"```".join(parts)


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
