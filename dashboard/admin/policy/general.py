"""The settings outside the profiles that Berth uses. The form leaves those that it ignores as they are."""

from dashboard.admin.policy.derive import Setting, label_of, settings_of
from scheduler_core.policy.schema import API_VERSION, KIND, Configuration

_stock = Configuration(api_version=API_VERSION, kind=KIND)
_client, _election = _stock.client_connection, _stock.leader_election

# By path: the default to show, and the help text.
Described = dict[str, tuple[object, str]]

BACKOFF: Described = {
    "podInitialBackoffSeconds": (_stock.pod_initial_backoff_seconds, "The wait after a pod's first failed attempt."),
    "podMaxBackoffSeconds": (_stock.pod_max_backoff_seconds, "The wait doubles with each attempt, up to this."),
}
CLIENT: Described = {
    "clientConnection.qps": (_client.qps, "Requests a second to the API server. Below zero, there is no limit."),
    "clientConnection.burst": (_client.burst, "Requests that may go at once after a quiet spell."),
}
ELECTION: Described = {
    "leaderElection.leaderElect": (None, "Only the worker that holds the Lease binds."),
    "leaderElection.resourceName": (_election.resource_name, "The Lease's name."),
    "leaderElection.resourceNamespace": (_election.resource_namespace, "The Lease's namespace."),
    "leaderElection.leaseDuration": (f"{_election.lease_seconds:g}s", "How long a standby waits for a silent leader."),
    "leaderElection.renewDeadline": (f"{_election.renew_seconds:g}s", "A leader stops if it cannot renew for so long."),
    "leaderElection.retryPeriod": (f"{_election.retry_seconds:g}s", "The time between tries to take or renew it."),
}


def general_settings(described: Described) -> list[Setting]:
    derived = {".".join(setting.keys): setting for setting in settings_of(Configuration)}
    for path, (default, help_text) in described.items():
        field = derived[path].field
        field.label, field.help_text = label_of(derived[path].keys[-1]), help_text
        if default:
            field.widget.attrs["placeholder"] = default
    return [derived[path] for path in described]
