from typing import NamedTuple


class ClientConnection(NamedTuple):
    qps: float = 500
    burst: int = 1000


class LeaderElection(NamedTuple):
    leader_elect: bool = True
    resource_name: str = "berth"
    resource_namespace: str = "kube-system"
    lease_seconds: float = 15
    renew_seconds: float = 10
    retry_seconds: float = 2
