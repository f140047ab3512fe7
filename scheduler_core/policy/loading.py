"""From a file or a preset's name to a Policy."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from scheduler_core.errors import BadInput
from scheduler_core.files.documents import read_documents
from scheduler_core.objects.pod_parts import DEFAULT_SCHEDULER
from scheduler_core.plugins.registry import PLUGINS, WITHOUT_EFFECT
from scheduler_core.policy.enablement import enabled_without_effect, unknown_disabled
from scheduler_core.policy.errors import PolicyError as PolicyError
from scheduler_core.policy.extenders import build_extenders, extender_warnings, ignored_resources
from scheduler_core.policy.policy import Policy as Policy
from scheduler_core.policy.profile import Profile, build_profile, shared_arguments
from scheduler_core.policy.schema import API_VERSION, KIND, Configuration, ProfileConfig
from scheduler_core.policy.strict import convert
from scheduler_core.spelling import NEARLY_EQUAL, closest, with_suggestion

PRESETS = ("default", "regional", "pack", "stock")
LARGEST_FILE = 1 << 20
MOST_WARNINGS = 20


def load_policy(file_or_preset: str) -> Policy:
    document = read_policy(file_or_preset)
    try:
        return parse_policy(document)
    except PolicyError as error:
        raise PolicyError(error.path, error.problem, source=file_or_preset) from None


def read_policy(file_or_preset: str) -> dict[str, Any]:
    """The policy as a plain document, whose fields are not yet checked."""
    is_preset = file_or_preset in PRESETS
    path = Path(__file__).parent / "presets" / f"{file_or_preset}.yaml" if is_preset else Path(file_or_preset)
    try:
        with path.open("rb") as file:
            return policy_document(file.read(LARGEST_FILE + 1), file_or_preset)
    except OSError as error:
        presets = ", ".join(PRESETS)
        raise BadInput(f"{file_or_preset}: {error.strerror}; give a policy file or a preset ({presets})") from None


def policy_document(data: bytes, source: str) -> dict[str, Any]:
    if len(data) > LARGEST_FILE:
        raise PolicyError("", f"a policy may hold at most {LARGEST_FILE >> 20} MiB", source)
    match read_documents(data, source):
        case [dict() as document]:
            return document
        case []:
            raise PolicyError("", f"it is empty, and should hold a {KIND}", source)
        case [_]:
            raise PolicyError("", f"it should hold a {KIND}, with the fields apiVersion and kind", source)
        case several:
            raise PolicyError("", f"it holds {len(several)} documents, and should hold one {KIND}", source)


def parse_policy(document: dict[str, Any]) -> Policy:
    for field, expected in (("kind", KIND), ("apiVersion", API_VERSION)):
        if (found := document.get(field)) != expected:
            raise PolicyError(field, f"must be {expected}" + (f", not {found!r}" if found else ""))
    config = convert(document, Configuration, "")
    extenders = build_extenders(config.extenders)
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        raise PolicyError("podMaxBackoffSeconds", "must be at least podInitialBackoffSeconds")
    profiles = _profiles(config.profiles or (ProfileConfig(),), ignored_resources(config.extenders))
    warnings = chain(
        _load_faults(profiles), _warnings(config), _plugin_warnings(config, profiles), extender_warnings(extenders)
    )
    return Policy(
        document=document,
        profiles=profiles,
        client=config.client_connection,
        election=config.leader_election,
        initial_backoff=config.pod_initial_backoff_seconds,
        max_backoff=config.pod_max_backoff_seconds,
        warnings=tuple(islice(warnings, MOST_WARNINGS)),
        extenders=extenders,
    )


def _load_faults(profiles: dict[str, Profile]) -> Iterator[str]:
    for profile in profiles.values():
        for plugin in profile.plugins.values():
            if plugin.load_fault:
                effect = "refuses every pod" if plugin.name in profile.enabled["filter"] else "lacks its score"
                yield (
                    f"The plugin {plugin.name} of {plugin.package} could not be loaded, so the profile {profile.name} "
                    f"{effect}: {plugin.load_fault}."
                )


def _warnings(config: Configuration) -> Iterator[str]:
    for profile in config.profiles:
        subject = f"The profile {profile.scheduler_name or DEFAULT_SCHEDULER}"
        for name in enabled_without_effect(profile.plugins):
            yield f"{subject} enables {name}, which has no effect: {WITHOUT_EFFECT[name]}."
        for name in unknown_disabled(profile.plugins):
            warning = f"{subject} disables {name!r}, which has no effect: there is no such plugin."
            # A removed plugin often resembles a current one, and disabling that one was not meant.
            yield with_suggestion(warning, name, closest(name, PLUGINS, NEARLY_EQUAL))


def _plugin_warnings(config: Configuration, profiles: dict[str, Profile]) -> Iterator[str]:
    enabled = {name: plugin for profile in profiles.values() for name, plugin in profile.plugins.items()}
    configured = {entry.name for profile in config.profiles for entry in profile.plugin_config if entry.args}
    for name in sorted(configured.intersection(PLUGINS).difference(enabled)):
        if PLUGINS[name].is_shared:
            yield f"{name} has arguments and no effect, since no profile lists it under plugins.multiPoint.enabled."
    for plugin in enabled.values():
        yield from plugin.warnings()


def _profiles(configs: tuple[ProfileConfig, ...], left_to_extenders: tuple[str, ...]) -> dict[str, Profile]:
    profiles: dict[str, Profile] = {}
    shared = shared_arguments(configs)
    for index, config in enumerate(configs):
        profile = build_profile(config, f"profiles[{index}]", shared, left_to_extenders)
        if len(configs) > 1 and not config.scheduler_name:
            raise PolicyError(f"profiles[{index}].schedulerName", "each of several profiles needs a name")
        if profile.name in profiles:
            raise PolicyError(f"profiles[{index}].schedulerName", f"two profiles are named {profile.name}")
        profiles[profile.name] = profile
    return profiles
