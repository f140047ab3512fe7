"""A fix applied to manifests as a user's tool would apply it, with no code of Berth's."""


def merged(target, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    target = target if isinstance(target, dict) else {}
    return {
        key: merged(target.get(key), patch[key]) if key in patch else target[key]
        for key in target | patch
        if patch.get(key, ...) is not None
    }


def patched(manifests, changes):
    by_name = {(one["kind"], one["metadata"].get("namespace", ""), one["metadata"]["name"]): one for one in manifests}
    for change in changes:
        key = change["kind"], change["namespace"], change["name"]
        by_name[key] = merged(by_name.get(key), change["patch"])
    return list(by_name.values())
