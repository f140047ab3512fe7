"""Tells whether a manifest changes a pod template in a field that Berth does not decode, such as `env`.

Any such change starts a rollout. The templates are only compared, and nothing of them reaches an answer.
"""

from typing import Any

import msgspec

# The API server fills in none of these, so a manifest that lacks one has removed it.
_NEVER_DEFAULTED = ("args", "command", "env", "envFrom", "livenessProbe", "readinessProbe", "volumeMounts", "volumes")


class _Spec(msgspec.Struct):
    template: msgspec.Raw = msgspec.Raw(b"{}")


class _Workload(msgspec.Struct):
    spec: _Spec | None = None


def written_template(workload: msgspec.Raw) -> bytes:
    spec = msgspec.json.decode(workload, type=_Workload).spec
    return bytes(spec.template) if spec else b"{}"


def changes_template(stored: bytes, manifest: bytes) -> bool:
    """`stored` has the API server's defaults, so it may have more fields than `manifest` and still be unchanged."""
    try:
        return _differs(msgspec.json.decode(stored), msgspec.json.decode(manifest))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return True


def _differs(stored: Any, written: Any) -> bool:
    if isinstance(written, dict):
        stored = stored if isinstance(stored, dict) else {}
        # Resources are decoded, and compared as amounts: the server stores 0.5 as 500m.
        keys = (written.keys() | (stored.keys() & _NEVER_DEFAULTED)) - {"resources"}
        return any(
            _differs(stored.get(key), written.get(key))
            for key in keys
            if key in _NEVER_DEFAULTED or written[key] is not None
        )
    if isinstance(written, list) and isinstance(stored, list):
        return len(stored) != len(written) or any(map(_differs, stored, written))
    return bool(stored or written) and stored != written  # The server leaves out what is false or empty.
